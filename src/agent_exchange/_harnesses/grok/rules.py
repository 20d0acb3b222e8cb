"""Seeing to it that Grok's model has the project's rules, such as AGENTS.md.

Grok adds them at the first prompt of a session that it has just made. If its leader drops the TUI before that, the TUI
loads the session again, and they are never added. A compaction does add them, so AX asks for one.
"""

import json
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agent_exchange.adapter import Link
from agent_exchange.adapter.rpc import Rpc

from .settings import session_facts, session_folder

CALL_ID = "restore-rules"
_PATIENCE_SECONDS = 60
_RESTORING = "Grok has lost the project's AGENTS.md, and AX is having it compact the session, which restores that."


class Rules:
    def __init__(self, link: Link, rpc: Rpc, home: Path) -> None:
        self._link = link
        self._rpc = rpc
        self._home = home
        self._mended: set[str] = set()  # Grok's files lag behind a compaction
        self.restored()

    def restore_if_lost(self, session: str) -> bool:
        """Whether it has begun to."""
        if self._link.turn is not None or session in self._mended or not are_lost(self._home, session):
            return False
        self._mended.add(session)
        self._link.show(deferred=_RESTORING)
        self._link.later(_PATIENCE_SECONDS, self.restored)
        self._rpc.send({"id": CALL_ID, "method": "_x.ai/compact_conversation", "params": {"sessionId": session}})
        return True

    def restored(self) -> None:
        self._link.show(deferred="")


def are_lost(home: Path, session: str) -> bool:
    """Never after the second turn has begun, when a compaction would cost too much of the conversation."""
    if not (folder := session_folder(home, session)) or session_facts(home, session).get("next_trace_turn", 2) > 1:
        return False
    with suppress(OSError, ValueError, KeyError), (folder / "chat_history.jsonl").open("rb") as history:
        # The system prompt comes first, and then a list of workflows. The rules go between them.
        opening = list(islice(history, 3))
        if any(b"<user_info>" in line for line in opening[1:]):
            return False
        # With no turn, only a load of the session lists its tasks.
        is_too_late = len(opening) == 3 or b"background_tasks" in (folder / "updates.jsonl").read_bytes()
        return is_too_late and bool(json.loads((folder / "prompt_context.json").read_bytes())["agents_md_files"])
    return False
