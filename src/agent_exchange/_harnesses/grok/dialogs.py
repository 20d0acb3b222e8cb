"""What Grok asks the person. A side client gets a copy of each request, and the first answer wins.

A dialog's id is that of its tool call. A subagent's request names the parent's session, but its events name its own.
"""

import json
from typing import NamedTuple

from agent_exchange.adapter import Link, Result
from agent_exchange.adapter.rpc import Json

from .leader import Leader

PERMISSION = "session/request_permission"
REQUESTS = (PERMISSION, "_x.ai/ask_user_question", "_x.ai/exit_plan_mode")
_KINDS_OF_REQUESTS = ("permission", "question", "plan_approval")
# Never chosen by their kind: the first option of the kind `allow_once` turns always-approve on.
_YES, _NO = "allow-once", "reject-once"


class _Question(NamedTuple):
    tool: str
    detail: str = ""
    answerable: bool = False


class Dialogs:
    def __init__(self, link: Link, leader: Leader) -> None:
        self._link = link
        self._leader = leader
        self._session = ""
        self._open: dict[str, tuple[Json, _Question]] = {}  # each with its request
        self._owners: dict[str, str] = {}  # the session of each

    def open(self, session: str) -> None:
        self._session, self._open, self._owners = session, {}, {}

    def asked(self, request: Json) -> None:
        asked = request["params"]
        if request["method"] == PERMISSION:
            dialog, question = asked["toolCall"]["toolCallId"], _permission(asked)
            # The TUI would keep a subagent's dialog on screen after AX's answer, where it takes the person's keys.
            is_subagents = self._owners.get(dialog, self._session) != self._session
            self._add(dialog, request, question._replace(answerable=False) if is_subagents else question)
        elif "questions" in asked:
            self._add(asked["toolCallId"], request, _Question("ask_user_question", _choices(asked["questions"])))
        else:
            self._add(asked["toolCallId"], request, _Question("exit_plan_mode", asked.get("planContent") or ""))

    def _add(self, dialog: str, request: Json, question: _Question) -> None:
        self._open[dialog] = request, question
        self._link.dialog(dialog, True, *question)

    def notified(self, session: str, update: Json) -> None:
        """Call this after `Link.turn_ended`, which also forgets the dialogs of subagents that are still at work."""
        match update:
            case {"sessionUpdate": "pending_interaction", "tool_call_id": dialog, "kind": kind}:
                self._owners[dialog] = session
                if kind not in _KINDS_OF_REQUESTS and session == self._session:
                    self._add(dialog, {}, _Question(kind))
            case {"sessionUpdate": "interaction_resolved", "tool_call_id": dialog}:
                self._close(dialog)
            case {"sessionUpdate": "turn_completed"}:
                for dialog, (_, question) in list(self._open.items()):
                    if self._owners.get(dialog, self._session) == session:
                        self._close(dialog)
                    else:
                        self._link.dialog(dialog, True, *question)

    def _close(self, dialog: str) -> None:
        self._open.pop(dialog, None)
        self._owners.pop(dialog, None)
        self._link.dialog(dialog, is_open=False)

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        if dialog not in self._open:
            return Result.NEEDLESS
        send_answer(self._leader, self._open[dialog][0], denial)
        return None


def send_answer(leader: Leader, request: Json, denial: str | None = None) -> None:
    result: Json = {"outcome": {"outcome": "selected", "optionId": _YES if denial is None else _NO}}
    if denial is not None:
        result["_meta"] = {"followup_message": denial.strip() or "No."}  # without one, Grok cancels the turn
    leader.send_until_confirmed({"id": request["id"], "result": result}, request["params"]["toolCall"]["toolCallId"])


def _permission(asked: Json) -> _Question:
    """The command or path comes first, and then each other argument that was given."""
    call = asked["toolCall"]
    given = {name: value for name, value in (call.get("rawInput") or {}).items() if value is not None}
    variant = given.pop("variant", "")
    native = (call.get("_meta") or {}).get("x.ai/tool", {}).get("name") or variant
    tool = given.pop("tool_name", native) if variant == "UseTool" else native
    first = [_text(given.pop(name)) for name in ("command", "file_path", "tool_input") if name in given]
    detail = "\n".join([*first, *(f"{name}: {_text(value)}" for name, value in given.items())])
    options = {option["optionId"] for option in asked["options"]}
    return _Question(tool, detail or call.get("title") or "", bool(variant) and options >= {_YES, _NO})


def _choices(questions: list[Json]) -> str:
    return "\n".join(
        f"{one['question']} ({' / '.join(option['label'] for option in one['options'])})" for one in questions
    )


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
