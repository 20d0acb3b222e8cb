"""What Codex asks the person, in the thread on screen and in its subagents.

A subscriber gets a copy of each request, and the first answer wins. An error is an answer too, so AX never sends one.
"""

import json
import re
import shlex
from contextlib import suppress
from typing import NamedTuple

from agent_exchange.adapter import Link, Result
from agent_exchange.adapter.rpc import Json, Refused, Rpc

# A thread's status says that it waits just before the request says what for.
_REQUEST_SECONDS = 0.5
_UNKNOWN = ""
_SYSTEM_SHELL = re.compile(r"(/usr)?/bin/(ba|z)?sh -l?c")
_ELICITATION = "mcpServer/elicitation/request"
_REFUSALS: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/permissions/requestApproval": {"permissions": {}},
    _ELICITATION: {"action": "decline"},
}
_NO_SCREEN = (
    "You run with no terminal, so nobody can see this. Go on without it, or put your question to whoever gave you "
    "the task, with AX's reply tool and the outcome question."
)
_ONLY_SINGLE_CALLS = (
    "You run with no terminal, so only a single command or patch can be approved. Ask for each by itself."
)


class _Question(NamedTuple):
    tool: str
    detail: str
    answerable: bool = False


class Dialogs:
    def __init__(self, link: Link, rpc: Rpc, thread: str, folder: str) -> None:
        self._link = link
        self._rpc = rpc
        self._thread = thread
        self._folder = folder
        self._open: dict[str, tuple[Json, _Question]] = {}  # each with its request
        self._changes: dict[str, list[Json]] = {}  # by item: a request for a change of files does not name them
        self._waiting: set[str] = set()  # the threads whose status says so

    def asked(self, request: Json) -> None:
        if question := self._question(request["method"], request["params"]):
            # The TUI would keep a subagent's dialog on screen after AX's answer, where it takes the person's keys.
            is_subagents = request["params"]["threadId"] != self._thread
            self._open[str(request["id"])] = request, question._replace(answerable=False) if is_subagents else question
            self._report()

    def _question(self, method: str, asked: Json) -> _Question | None:
        match method:
            case "item/commandExecution/requestApproval":
                return _command(asked, self._folder)
            case "item/fileChange/requestApproval":
                return _change(asked, self._changes.get(asked["itemId"], []))
            case "item/permissions/requestApproval":  # a yes would last for the whole turn
                return _Question("request_permissions", _lines(_json(asked["permissions"]), reason=asked["reason"]))
            case "item/tool/requestUserInput" if asked.get("isBlocking", True):
                return _Question("request_user_input", "\n".join(one["question"] for one in asked["questions"]))
            case "mcpServer/elicitation/request":
                return _elicitation(asked)
        return None

    def status_changed(self, thread: str, status: Json) -> None:
        self._waiting = self._waiting | {thread} if status.get("activeFlags") else self._waiting - {thread}
        self._report()

    def notified(self, method: str, event: Json) -> None:
        """Call this after `Link.turn_ended`, which also forgets the dialogs of subagents that are still at work."""
        if method == "item/started" and event["item"]["type"] == "fileChange":
            self._changes[event["item"]["id"]] = event["item"]["changes"]
        elif method == "item/completed":
            self._changes.pop(event["item"]["id"], None)
        elif method == "serverRequest/resolved":
            self._close([str(event["requestId"])])
        elif method == "turn/completed":
            owners = {dialog: request["params"]["threadId"] for dialog, (request, _) in self._open.items()}
            self._close([dialog for dialog, thread in owners.items() if thread == event["threadId"]])

    def _close(self, dialogs: list[str]) -> None:
        for dialog in dialogs:
            self._open.pop(dialog, None)
            self._link.dialog(dialog, is_open=False)
        self._report()

    def _report(self) -> None:
        for dialog, (_, question) in self._open.items():
            self._link.dialog(dialog, True, *question)
        if self._waiting and not self._open:
            self._link.later(_REQUEST_SECONDS, self._report_unknown)
        else:
            self._report_unknown()

    def _report_unknown(self) -> None:
        self._link.dialog(_UNKNOWN, is_open=bool(self._waiting) and not self._open)

    def leave(self) -> None:
        """Another thread has come on screen."""
        self._waiting.clear()

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        if dialog not in self._open:
            return Result.NEEDLESS
        request, question = self._open[dialog]
        decision = "accept" if denial is None else "decline"  # `cancel` would end the turn
        if denial:
            self._give_reason(request, f"I denied your {question.tool} call: {denial}")
        is_elicitation = request["method"] == _ELICITATION
        result = {"action": decision, "content": {}} if is_elicitation else {"decision": decision}
        self._rpc.send({"id": request["id"], "result": result})
        return None

    def _give_reason(self, request: Json, reason: str) -> None:
        """A denial takes none. This reaches the model just after the call's result."""
        text = {"type": "input_text", "text": reason}
        with suppress(Refused):  # the denial itself matters more
            item = {"type": "message", "role": "user", "content": [text]}
            self._rpc.call("thread/inject_items", threadId=request["params"]["threadId"], items=[item])


class Requests(Dialogs):
    """With no TUI. AX can then answer for a subagent too, and has to refuse whatever it cannot put to the person."""

    def asked(self, request: Json) -> None:
        question = self._question(request["method"], request["params"])
        if question and question.answerable:
            self._open[str(request["id"])] = request, question
            self._report()
        else:
            self._rpc.send({"id": request["id"], **self._refusal(request)})

    def _refusal(self, request: Json) -> Json:
        method = request["method"]
        if method == "item/tool/requestUserInput":
            return {
                "result": {"answers": {one["id"]: {"answers": [_NO_SCREEN]} for one in request["params"]["questions"]}}
            }
        if method not in _REFUSALS:
            return {"error": {"code": -32601, "message": _NO_SCREEN}}
        self._give_reason(request, _NO_SCREEN if method == _ELICITATION else _ONLY_SINGLE_CALLS)
        return {"result": _REFUSALS[method]}

    def status_changed(self, thread: str, status: Json) -> None:
        """Every request comes here, so there is no dialog that only a status shows."""


def _command(asked: Json, folder: str) -> _Question:
    command = asked.get("command") or ""
    detail = _lines(
        _without_shell(command),
        folder=asked.get("cwd") != folder and asked.get("cwd"),
        environment=asked.get("environmentId") != "local" and asked.get("environmentId"),
        network=asked.get("networkApprovalContext"),
        permissions=asked.get("additionalPermissions"),
        reason=asked.get("reason"),
    )
    is_whole = bool(command) and asked.get("kind", "command") == "command"
    return _Question("shell", detail, is_whole and "accept" in (asked.get("availableDecisions") or ["accept"]))


def _without_shell(command: str) -> str:
    """As the model wrote it. The model can choose the shell, so any but the system's own stays in sight."""
    with suppress(ValueError):
        shell, flag, script = shlex.split(command)
        if _SYSTEM_SHELL.fullmatch(f"{shell} {flag}"):
            return script
    return command


def _change(asked: Json, changes: list[Json]) -> _Question:
    """There are no changes for an item that began before AX subscribed. A yes to a root would last for the session."""
    paths = [
        f"{one['kind']['type']} {one['path']}" + (f" -> {to}" if (to := one["kind"].get("move_path")) else "")
        for one in changes
    ]
    text = "\n".join([*paths, *(one["diff"] for one in changes)]).rstrip("\n")
    root = asked.get("grantRoot")
    return _Question("apply_patch", _lines(text, root=root, reason=asked.get("reason")), bool(changes) and not root)


def _elicitation(asked: Json) -> _Question:
    about, server = asked.get("_meta") or {}, asked["serverName"]
    wants_input = asked["mode"] != "form" or asked["requestedSchema"].get("properties")
    if about.get("codex_approval_kind") != "mcp_tool_call" or wants_input or "tool_name" not in about:
        return _Question(server, _lines(asked.get("message") or asked.get("description", ""), url=asked.get("url")))
    return _Question(f"mcp__{server}__{about['tool_name']}", _json(about.get("tool_params") or {}), answerable=True)


def _lines(text: str, **facts: object) -> str:
    given = (f"{name}: {fact if isinstance(fact, str) else _json(fact)}" for name, fact in facts.items() if fact)
    return "\n".join(filter(None, [text, *given]))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
