"""A headless Copilot's session. It puts its errors among its model's words, and ends the turn as usual."""

from collections.abc import Callable

from agent_exchange.adapter import Launch, Link, Tokens
from agent_exchange.adapter.acp import AcpHarness
from agent_exchange.adapter.acp.errors import failure_from
from agent_exchange.adapter.acp.session import AcpSession
from agent_exchange.adapter.rpc import Json

from . import PREFIX

_MODE = "https://agentclientprotocol.com/protocol/session-modes#"


class CopilotAcpSession(AcpSession):
    tool_prefix = PREFIX
    prints_retries = False
    server_seconds = 0  # a turn waits for its tools

    def __init__(self, launch: Launch, link: Link, harness: AcpHarness) -> None:
        super().__init__(launch, link, harness)
        self._spent = Tokens(input=0, cached=0, output=0)
        self._allows_all = False
        self._error = ""  # if it is the last thing that was said

    def servers(self) -> list[Json]:
        return []  # it would drop one that comes this way

    def configure(self, done: Callable[[], object]) -> None:
        """It ignores the options that choose a mode."""
        mode = (self.arguments.find("--plan", "--autopilot") or "").removeprefix("--") or self.arguments.value("--mode")
        self.choose({"mode": mode and _MODE + mode.replace("interactive", "agent")}, done)

    def mode_in(self, settings: Json) -> str | None:
        for option in settings.get("configOptions") or ():
            if option["id"] == "allow_all":
                self._allows_all = option["currentValue"] == "on"
        mode = (super().mode_in(settings) or "").removeprefix(_MODE)
        return "allow-all" if self._allows_all and mode not in ("", "plan") else mode

    def is_approved(self, tool: str, asked: Json) -> bool:
        return False

    def is_remark(self, text: str) -> bool:
        """Each comes whole, where a model's words come in pieces."""
        kind, _, words = text.partition(": ")
        self._error = words if kind == "Error" else ""
        if kind in ("Info", "Warning") and "retrying" in words.lower():
            self.retrying(failure_from(words))
        return kind in ("Info", "Warning", "Error") and bool(words)

    def tokens_of(self, result: Json) -> Tokens | None:
        """It counts from its own start."""
        if not (total := super().tokens_of(result)) or total["input"] <= self._spent["input"]:
            return None
        before, self._spent = self._spent, total
        return Tokens(
            input=total["input"] - before["input"],
            cached=total["cached"] - before["cached"],
            output=total["output"] - before["output"],
        )

    def failure_of(self, answer: Json) -> Json | None:
        error, self._error = self._error, ""
        return super().failure_of(answer) or (failure_from(error) if error else None)
