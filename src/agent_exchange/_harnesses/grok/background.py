"""The commands and subagents of the session on screen that outlive its turn. The end of each starts a turn."""

from contextlib import suppress

from agent_exchange.adapter import Link, Missing
from agent_exchange.adapter.rpc import Json, Refused, Rpc


class Background:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._has_commands = False
        self._subagents: set[str] = set()
        self._report()

    def catch_up(self, rpc: Rpc, session: str) -> None:
        with suppress(Refused, Missing):  # the events will tell of what starts from now on
            tasks = (rpc.call("_x.ai/task/list", sessionId=session)["result"] or {}).get("tasks", ())
            self._has_commands = any(task.get("is_backgrounded") and not task["completed"] for task in tasks)
            running = (rpc.call("_x.ai/subagent/list_running", sessionId=session)["result"] or {}).get("subagents", ())
            self._subagents = {subagent["childSessionId"] for subagent in running}
        self._report()

    def notified(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "background_tasks":
                self._has_commands = any(task["status"] == "running" for task in update["tasks"])
            case "subagent_spawned":
                self._subagents.add(update["child_session_id"])
            case "subagent_finished":
                self._subagents.discard(update["child_session_id"])
        self._report()

    def _report(self) -> None:
        self._link.show(background=self._has_commands or bool(self._subagents))
