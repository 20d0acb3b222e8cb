"""The variables that a spawned peer inherits from its caller. They locate settings, and never hold a secret."""

import os
from collections.abc import Mapping
from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange.adapter import _registry

_LOCATING = ("PATH", "HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")


def inherited_env(adapters: dict[str, str]) -> dict[str, str | None]:
    """None stands for a variable that is not set, so that a peer does not take it from the terminal."""
    names = [*_LOCATING]
    for adapter in adapters.values():
        with suppress(AxError):  # one broken adapter must not stop the others
            names += _registry.load(adapter).settings_variables
    return {name: _located(name) for name in names}


def inherit(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _located(variable: str) -> str | None:
    """A peer runs in another directory."""
    value = os.environ.get(variable)
    return os.path.abspath(value) if value and variable != "PATH" and os.path.exists(value) else value
