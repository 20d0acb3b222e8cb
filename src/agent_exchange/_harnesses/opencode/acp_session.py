"""A headless OpenCode's session. Over the protocol it tells nothing of retries or subagents, and of few tokens.

Its HTTP server does. A subagent's request for permission comes only from there, and would otherwise wait for ever.
"""

import json
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse

from agent_exchange.adapter import SPAWN_TOOL, Cause, Launch, Level, Link, Tokens
from agent_exchange.adapter.acp import AcpHarness, word_denial
from agent_exchange.adapter.acp.errors import words_of
from agent_exchange.adapter.acp.session import AcpSession
from agent_exchange.adapter.rpc import Json

_READING_AGENTS = ("plan", "ask")
_CAUSES = {
    "ProviderAuthError": Cause.SIGN_IN,
    "ContextOverflowError": Cause.CONTEXT,
    "ContentFilterError": Cause.POLICY,
}
_OPTIONS = [{"optionId": "once", "kind": "allow_once"}, {"optionId": "reject", "kind": "reject_once"}]
# It compacts and tries again for ever, if even a summary leaves no room.
_MOST_OVERFLOWS = 3


class OpenCodeAcpSession(AcpSession):
    tool_prefix = "ax_"
    steers = True
    needs_instructions = prints_retries = False
    server_seconds = 0  # a turn waits for its tools

    def __init__(self, launch: Launch, link: Link, harness: AcpHarness, port: int, password: str) -> None:
        super().__init__(launch, link, harness)
        self._port = port
        self._authorization = f"Basic {b64encode(f'ax:{password}'.encode()).decode()}"
        self._counted: set[str] = set()
        self._overflows = 0

    def servers(self) -> list[Json]:
        return []  # it is in the settings, with its rules

    def configure(self, done: Callable[[], object]) -> None:
        events = self._events(self._request("GET", "/event"))
        self.link.listen(lambda: next(events), self._happened)
        self.choose({"mode": self.arguments.value("--agent"), "model": self.arguments.value("-m", "--model")}, done)

    def show_mode(self, mode: str) -> None:
        if self.arguments.find("--auto"):
            self.link.show(permission_mode="auto", level=Level.UNGUARDED)
        else:
            self.link.show(permission_mode=mode, level=Level.CONFINED if mode in _READING_AGENTS else Level.ORDINARY)

    def is_approved(self, tool: str, asked: Json) -> bool:
        """`opencode acp` has no --auto. Kilo keeps two kinds of request from that option."""
        call = asked["toolCall"]
        given = call.get("rawInput") or {}
        is_reserved = given.get("skillShell") or given.get("sandboxEscalation")
        return bool(self.arguments.find("--auto")) and not is_reserved and call["title"] != f"ax_{SPAWN_TOOL}"

    def deny(self, dialog: str, reason: str) -> None:
        if self.link.turn is not None:
            self.steer(word_denial(reason))
        self.calls.answer(dialog, allows=False)

    def tokens_of(self, result: Json) -> None:
        """The result has only those of the last request."""

    def failure_of(self, answer: Json) -> Json | None:
        overflows, self._overflows = self._overflows, 0
        if overflows >= _MOST_OVERFLOWS:
            return {"cause": Cause.CONTEXT, "detail": "Not even a summary of the conversation leaves room."}
        match answer:
            case {"error": {"data": {"errorName": name}} as error} if name in _CAUSES:
                return {"cause": _CAUSES[name], "detail": words_of(error)}
        return super().failure_of(answer)

    def _request(self, method: str, path: str, body: Json | None = None) -> HTTPResponse:
        server = HTTPConnection("127.0.0.1", self._port)
        headers = {"Authorization": self._authorization, "Content-Type": "application/json", "Connection": "close"}
        server.request(method, path, json.dumps(body) if body else None, headers)
        return server.getresponse()

    def _events(self, stream: HTTPResponse) -> Iterator[Json]:
        with suppress(OSError, HTTPException), stream:
            yield from (json.loads(line.removeprefix(b"data:")) for line in stream if line.startswith(b"data:"))
        self.link.soon(self.wire.closed)
        threading.Event().wait()

    def _happened(self, event: Json) -> None:
        about = event.get("properties") or {}
        is_ours = about.get("sessionID") == self.conversation
        match event["type"], about:
            case "message.part.updated", {"part": {"type": "step-finish", "id": step, "tokens": used}}:
                self._count(step, used)
            case "session.status", {"status": {"type": "retry"} as status} if is_ours:
                is_limit = (status.get("action") or {}).get("reason", "").endswith("_limit")  # of one of its own plans
                limit = {"cause": Cause.USAGE_LIMIT, "resets_at": status["next"] / 1000} if is_limit else {}
                self.retrying({"detail": status["message"], **limit})
            case "session.error", {"error": {"name": "ContextOverflowError"}} if is_ours:
                self._overflows += 1
                if self._overflows == _MOST_OVERFLOWS:
                    self.cancel_prompt()
            case "message.part.updated", {"part": {"type": "tool"}} if is_ours:
                self._overflows = 0
            case "session.compacted", _ if is_ours:
                self.link.compacted()
            case "file.edited", {"file": path}:  # a subagent's too
                self.link.edited([path])
            case "permission.asked", _ if not is_ours:
                given = about["metadata"] or {"patterns": about["patterns"]}
                call = {"toolCallId": about["id"], "title": about["permission"], "rawInput": given}
                self.calls.asked(
                    about["id"], {"toolCall": call, "options": _OPTIONS}, partial(self._reply, about["id"])
                )
            case "question.asked", {"id": question}:  # such as Kilo's about a slow snapshot. It needs a screen
                self._request("POST", f"/question/{question}/reject").close()
            case "session.network.asked", _ if is_ours:  # Kilo waits until it is back online
                self.retrying({"detail": about.get("message", "")})
            case "permission.replied", {"requestID": request} if not is_ours:
                self.calls.updated({"toolCallId": request, "status": "completed"})

    def _count(self, step: str, used: Json) -> None:
        if step not in self._counted:
            self._counted.add(step)
            read, written = used["cache"]["read"], used["cache"]["write"]
            output = used["output"] + used["reasoning"]
            self.link.spent(Tokens(input=used["input"] + read + written, cached=read, output=output))

    def _reply(self, request: str, result: Json) -> None:
        verdict = {"reply": result["outcome"].get("optionId", "reject")}
        self._request("POST", f"/permission/{request}/reply", verdict).close()
