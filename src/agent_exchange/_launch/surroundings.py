"""What a launch notes of where it runs, for the peers that it may open."""

import os
from contextlib import suppress
from typing import Any

from agent_exchange._protocol.errors import AxError
from agent_exchange._terminals import note_terminal
from agent_exchange.adapter import _registry

_LOCATING = ("PATH", "HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")


def note_surroundings(adapters: dict[str, str]) -> dict[str, Any]:
    """`carried` has None for a variable that is not set, so that a peer does not take it from the terminal."""
    names = [*_LOCATING]
    for adapter in adapters.values():
        with suppress(AxError):  # one broken adapter must not stop the others
            names += _registry.load(adapter).settings_variables
    return {"terminal": note_terminal(os.environ), "carried": {name: _located(name) for name in names}}


def _located(variable: str) -> str | None:
    """A peer runs in another directory."""
    value = os.environ.get(variable)
    return os.path.abspath(value) if value and variable != "PATH" and os.path.exists(value) else value
