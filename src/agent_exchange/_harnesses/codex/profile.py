"""The person's own permission profile, which `default_permissions` names.

A TUI on a separate backend starts each thread with a plain sandbox in its place, and so without the profile's denials.
Codex itself lets a sandbox that is given as a flag replace the profile, and so does AX.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agent_exchange.adapter import Arguments, Launch

from . import flags

if TYPE_CHECKING:
    from agent_exchange.adapter.rpc import Json, Rpc

_SETTING = "default_permissions"
_IS_REPLACED = "profile-replaced.json"


def note_flags(launch: Launch, arguments: Arguments) -> None:
    launch.write(_IS_REPLACED, "sandbox" in flags.permissions(arguments))


def may_apply(launch: Launch, arguments: Arguments) -> bool:
    """Only Codex knows which files count, so this says whether any of them could name a profile."""
    if launch.read(_IS_REPLACED):
        return False
    for path in flags.config_files(Path(launch.workspace)):
        with suppress(OSError):
            if re.search(rf"(?m)^[^#\n]*{_SETTING}", path.read_text(errors="replace")):
                return True
    return _SETTING in flags.settings_in_force(arguments)


def to_restore(launch: Launch, config: "Json") -> str | None:
    return None if launch.read(_IS_REPLACED) else config.get(_SETTING)


def restore(rpc: "Rpc", thread: str, profile: str) -> None:
    """For a thread that the TUI has opened. One that the person has made read-only stays so, with the denials."""
    before = rpc.call("thread/resume", threadId=thread, excludeTurns=True)
    if not before["activePermissionProfile"]:
        rpc.call("thread/settings/update", threadId=thread, permissions=profile)
        if before["sandbox"]["type"] == "readOnly":
            rpc.call("thread/settings/update", threadId=thread, sandboxPolicy=before["sandbox"])
