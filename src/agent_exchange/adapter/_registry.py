"""Finding adapters. Looking entry points up is slow, so a launch records where its own adapter is."""

from importlib import import_module

from agent_exchange._protocol.errors import AxError, UsageError

from ._harness import Harness

GROUP = "agent_exchange.harnesses"


def installed() -> dict[str, str]:
    """Each harness's name, and its adapter as `module:class`."""
    from importlib.metadata import entry_points

    return {point.name: point.value for point in sorted(entry_points(group=GROUP), key=lambda point: point.name)}


def find(adapters: dict[str, str], harness: str) -> str:
    if harness not in adapters:
        raise UsageError(f"there is no harness {harness[:60]!r}. Choose from: {', '.join(adapters)}.")
    return adapters[harness]


def load(adapter: str) -> Harness:
    module, _, name = adapter.partition(":")
    try:
        harness: Harness = getattr(import_module(module), name)()
    except Exception as error:
        raise AxError("bad_adapter", f"cannot load the adapter {adapter}: {error}. Reinstall its package.") from error
    return harness


def fill_in_names(example: str) -> str:
    """Put installed harnesses in the place of `{first}` and `{second}`."""
    first, second = ([*installed()] * 2 or ["HARNESS"] * 2)[:2]
    return example.replace("{first}", first).replace("{second}", second)
