"""A headless Grok's session. Grok says most of what AX needs in notifications of its own."""

import os
from collections.abc import Callable

from agent_exchange.adapter import Cause, Launch, Link, Outcome, Wake
from agent_exchange.adapter.acp import AcpHarness
from agent_exchange.adapter.acp.errors import words_of
from agent_exchange.adapter.acp.session import AcpSession
from agent_exchange.adapter.rpc import Json

from . import SETTINGS, TOOL_PREFIX
from .background import Background
from .events import is_hook_denial
from .settings import grok_home, is_planning
from .subagents import Callers
from .turns import explain, tokens_of


class GrokAcpSession(AcpSession):
    tool_prefix = TOOL_PREFIX
    steers = True
    prints_retries = False
    server_seconds = 15
    without_server = "Look for a rule that blocks the server `ax` in Grok's settings, or in an administrator's."

    def __init__(self, launch: Launch, link: Link, harness: AcpHarness) -> None:
        super().__init__(launch, link, harness)
        self._callers = Callers(launch)
        self._background = Background(link, self._ask)
        self._approves_all = False
        self._completed: str | None = ""  # the id of the last turn, and None during one of AX's

    def configure(self, done: Callable[[], object]) -> None:
        """It ignores `--permission-mode plan` here, and its settings can turn always-approve on."""

        def listed(result: Json) -> None:
            rows = (row for row in result["result"]["sessions"] if row["sessionId"] == self.conversation)
            self._approves_all = any(row.get("yolo") for row in rows)
            is_to_plan = self.arguments.value("--permission-mode") == "plan"
            self.show_mode("plan" if is_to_plan or is_planning(grok_home(), self.conversation) else "default")
            if is_to_plan:
                self.require("session/set_mode", {"sessionId": self.conversation, "modeId": "plan"}, lambda _: done())
            else:
                done()

        self.require("_x.ai/sessions/list", {}, listed)

    def _ask(self, method: str, then: Callable[[Json], None]) -> None:
        def answered(answer: Json) -> None:
            if "result" in answer:
                then(answer["result"]["result"] or {})

        self.wire.request(method, {"sessionId": self.conversation}, answered)

    def show_mode(self, mode: str) -> None:
        super().show_mode("always-approve" if self._approves_all and mode != "plan" else mode)

    def name_of(self, call: Json) -> str:
        """Every MCP tool is called through `use_tool`, whose argument is then the tool that runs."""
        native = str(call.get("_meta", {}).get("x.ai/tool", {}).get("name", ""))
        return str(call.get("rawInput", {}).get("tool_name", native)) if native == "use_tool" else native

    def is_approved(self, tool: str, asked: Json) -> bool:
        """`_meta` is there when one of the person's hooks asked."""
        return tool in self.launch.read(SETTINGS)["approved"] and not asked.get("_meta")

    def wake(self, wake: Wake) -> Outcome:
        self._completed = None
        return super().wake(wake)

    def steer(self, text: str) -> None:
        params = {"sessionId": self.conversation, "text": text, "interjectionId": os.urandom(8).hex()}
        self.wire.request("_x.ai/interject", params, lambda _: None)

    def deny(self, dialog: str, reason: str) -> None:
        self.calls.answer(dialog, allows=False, more={"_meta": {"followup_message": reason.strip() or "No."}})

    def failure_of(self, answer: Json) -> Json | None:
        if is_hook_denial(result := answer["result"]):
            return {"cause": Cause.HOOK, "detail": result["_meta"].get("cancellationContext", {}).get("reason", "")}
        failure = super().failure_of(answer)
        return _failure(words_of(answer["error"]), "") if failure and failure.get("status") else failure

    def notified(self, method: str, params: Json) -> None:
        super().notified(method, params)
        if method == "_x.ai/queue/changed" and params.get("sessionId") == self.conversation:
            # The end of a command in the background starts a turn that has no prompt of AX's.
            running = params.get("runningPromptId")
            self.link.work("turn", self._completed is not None and running not in (None, self._completed))
        if method in ("session/update", "_x.ai/session_notification") and self.conversation:
            self._callers.observe(params["sessionId"], params["update"])
            self._follow(params["update"], is_ours=params["sessionId"] == self.conversation)

    def _follow(self, update: Json, *, is_ours: bool) -> None:
        if is_ours:
            self._background.notified(update)
        match update["sessionUpdate"]:
            case "response_completed" if update.get("usage"):
                self.link.spent(tokens_of(update["usage"]))
            case "retry_state" if is_ours:
                self.retrying(
                    _failure(update.get("message") or update.get("reason") or "", update.get("error_type", ""))
                )
            case "turn_completed" if is_ours:
                self._completed = update["prompt_id"]
                self.link.work("turn", is_running=False)
            case "auto_compact_completed" if is_ours:
                self.link.compacted()


def _failure(text: str, kind: str) -> Json:
    cause, detail = explain(text, kind)
    return {"cause": None if cause is Cause.PROVIDER else cause, "detail": detail}
