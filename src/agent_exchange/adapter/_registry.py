"""Finding adapters. Looking entry points up is slow, so a launch records where its own adapter is."""

import json
from collections.abc import Mapping
from functools import cache
from importlib import import_module

from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._system.home import Home

from ._harness import Harness

GROUP = "agent_exchange.harnesses"

_BUILT_IN = "agent_exchange."
_CONFIGURED = "agent_exchange.adapter.acp.configured"


def installed() -> dict[str, str]:
    """Each harness's name, and its adapter as `module:class`. Those from the config come last.

    Theirs ends with `:` and its arguments, so that no change to the config reaches an agent that has been launched.
    """
    adapters = dict(packaged())
    if (home := Home(Home.chosen_path())).config.exists():
        from agent_exchange._system.settings import config_in_force

        for name, entry in config_in_force(home).harnesses.items():
            maker, given = ("name_is_taken", [name]) if name in adapters else ("harness", [name, *entry.acp])
            adapters[name] = f"{_CONFIGURED}:{maker}:{json.dumps(given)}"
    return adapters


@cache
def packaged() -> Mapping[str, str]:
    """No package can take a built-in harness's name."""
    from importlib.metadata import entry_points

    built_in_last = sorted(entry_points(group=GROUP), key=lambda point: point.value.startswith(_BUILT_IN))
    return dict(sorted({point.name: point.value for point in built_in_last}.items()))


def find(adapters: dict[str, str], harness: str) -> str:
    if harness not in adapters:
        refuse_bad_config()
        raise UsageError(f"there is no harness {harness[:60]!r}. Choose from: {', '.join(adapters)}.")
    return adapters[harness]


def refuse_bad_config() -> None:
    """A mistake in it may be why a harness is not known."""
    from agent_exchange._system.settings import read_config

    read_config(Home(Home.chosen_path()))


def load(adapter: str) -> Harness:
    module, _, rest = adapter.partition(":")
    name, _, given = rest.partition(":")
    try:
        harness: Harness = getattr(import_module(module), name)(*json.loads(given or "[]"))
    except AxError:
        raise
    except Exception as error:
        raise AxError("bad_adapter", f"cannot load the adapter {adapter}: {error}. Reinstall its package.") from error
    return harness


def headless(adapter: str) -> str:
    """The adapter that runs this one's harness with no terminal."""
    if not (harness := load(adapter)).has_terminal:
        return adapter
    if not harness.headless:
        raise UsageError(f"AX cannot run {harness.title} headless. Launch it in a terminal, or choose another harness.")
    return harness.headless


def fill_in_names(example: str) -> str:
    """Put installed harnesses in the place of `{first}` and `{second}`."""
    built_in = [name for name, adapter in packaged().items() if adapter.startswith(_BUILT_IN)]
    first, second = (built_in * 2 or ["HARNESS"] * 2)[:2]
    return example.replace("{first}", first).replace("{second}", second)
