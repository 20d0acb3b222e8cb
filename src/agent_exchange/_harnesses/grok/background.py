"""The commands and subagents of the session on screen that outlive its turn. The end of each starts a turn."""

from collections.abc import Callable

from agent_exchange.adapter import Link
from agent_exchange.adapter.rpc import Json

_COMMANDS, _SUBAGENTS = "_x.ai/task/list", "_x.ai/subagent/list_running"
_SETTLING_SECONDS = 1


class Background:
    """`ask` calls a method for the session, and passes its result on if there is one."""

    def __init__(self, link: Link, ask: Callable[[str, Callable[[Json], None]], None]) -> None:
        self._link = link
        self._ask = ask
        self._has_commands = False
        self._subagents: set[str] = set()

    def forget(self) -> None:
        self._has_commands, self._subagents = False, set()
        self._report()

    def catch_up(self) -> None:
        self._ask(_COMMANDS, self._commands_listed)
        self._ask(_SUBAGENTS, self._subagents_listed)

    def notified(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "background_tasks":
                self._has_commands = any(task["status"] == "running" for task in update["tasks"])
            case "subagent_spawned":
                self._subagents.add(update["child_session_id"])
            case "subagent_finished":
                self._subagents.discard(update["child_session_id"])
        if self._has_commands and update["sessionUpdate"] in ("background_tasks", "turn_completed"):
            self._link.later(_SETTLING_SECONDS, self._confirm_commands)
        self._report()

    def _confirm_commands(self) -> None:
        """Now and then no event says that a command has ended, which would leave the agent busy for ever."""
        if self._has_commands:
            self._ask(_COMMANDS, self._commands_listed)

    def _commands_listed(self, listed: Json) -> None:
        tasks = listed.get("tasks", ())
        self._has_commands = any(task.get("is_backgrounded") and not task["completed"] for task in tasks)
        self._report()

    def _subagents_listed(self, listed: Json) -> None:
        self._subagents = {subagent["childSessionId"] for subagent in listed.get("subagents", ())}
        self._report()

    def _report(self) -> None:
        self._link.show(background=self._has_commands or bool(self._subagents))
