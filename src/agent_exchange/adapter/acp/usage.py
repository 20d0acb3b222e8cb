"""Tokens, from the protocol's `Usage`."""

from itertools import product

from agent_exchange._protocol.sessions import Tokens

from .wire import Json


def tokens_in(usage: Json | None) -> Tokens | None:
    """Agents differ on whether the input includes the cache, and the output the reasoning. Their total tells."""
    if not usage:
        return None
    given, output, thought, read, written, total = (
        usage.get(f"{part}Tokens") or 0 for part in ("input", "output", "thought", "cachedRead", "cachedWrite", "total")
    )
    readings = product((given, given + read + written), (output, output + thought))
    given, output = next((reading for reading in readings if sum(reading) == total), (given, output))
    return Tokens(input=given, cached=read, output=output) if given or output else None
