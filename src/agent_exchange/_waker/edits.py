"""Edited paths as the broker takes them. They are resolved here, because the broker must not wait for a slow disk."""

import os
from collections.abc import Iterable

from agent_exchange._protocol.wire import MOST_EDITED_PATHS

_LONGEST_PATH = 4096


def resolved(paths: Iterable[str], folder: str) -> list[str]:
    """One that the broker would refuse is left out, as a refusal ends the lease."""
    real = (os.path.realpath(os.path.join(folder, path)) for path in map(_as_utf8, paths) if path and "\0" not in path)
    return [_as_utf8(path) for path in dict.fromkeys(real) if len(path) <= _LONGEST_PATH][:MOST_EDITED_PATHS]


def _as_utf8(path: str) -> str:
    return path.encode(errors="replace").decode()
