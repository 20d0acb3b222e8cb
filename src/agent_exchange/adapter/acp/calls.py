"""The tool calls of the running turn, and the agent's requests for permission to make them."""

import json
from collections.abc import Callable
from typing import NamedTuple

from .._session import Link
from ..hooks import describe_call
from .wire import Json

_ENDED = ("completed", "failed")
_CHANGES_FILES = ("edit", "delete", "move")


class _Request(NamedTuple):
    call: Json
    options: list[Json]
    respond: Callable[[Json], object]


class Calls:
    """`name_of` and `is_approved` are those of `AcpSession`."""

    def __init__(self, link: Link, name_of: Callable[[Json], str], is_approved: Callable[[str, Json], bool]) -> None:
        self._link = link
        self._name_of = name_of
        self._is_approved = is_approved
        self.running: dict[str, Json] = {}  # by id, each with all that has been said of it
        self._open: dict[str, _Request] = {}  # by dialog

    def updated(self, update: Json) -> None:
        """A call that is first seen at its end changes nothing: it may be history, which is replayed at a load."""
        call_id = update["toolCallId"]
        before, call = self.running.get(call_id), self._merged(update)
        dialogs = [dialog for dialog, request in self._open.items() if request.call["toolCallId"] == call_id]
        if call.get("status") not in _ENDED:
            for dialog in dialogs if "rawInput" in call and "rawInput" not in (before or {}) else ():
                self._show(dialog, call)
            return
        del self.running[call_id]
        if before and call["status"] == "completed" and call.get("kind") in _CHANGES_FILES:
            self._link.edited(place["path"] for place in _diffs(call) or call.get("locations", ()))
        for dialog in dialogs:
            self.withdraw(dialog)

    def _merged(self, update: Json) -> Json:
        """A request may give other inputs than its call did, such as only the folder that needs permission."""
        before = self.running.get(update["toolCallId"], {})
        call = self.running[update["toolCallId"]] = before | {key: value for key, value in update.items() if value}
        if isinstance(before.get("rawInput"), dict) and isinstance(call["rawInput"], dict):
            call["rawInput"] = before["rawInput"] | call["rawInput"]
        return call

    def asked(self, dialog: str, asked: Json, respond: Callable[[Json], object]) -> None:
        """`asked` holds the params of `session/request_permission`, and `respond` takes its result."""
        request = _Request(self._merged(asked["toolCall"]), asked["options"], respond)
        if not (yes := _option(request, "allow_once")):  # AX grants nothing that lasts, and nobody else could answer
            respond(_result(_option(request, "reject_once")))
        elif self._is_approved(self._name_of(request.call), asked):
            respond(_result(yes))
        else:
            self._open[dialog] = request
            self._show(dialog, request.call)

    def _show(self, dialog: str, call: Json) -> None:
        kind = call.get("kind", "other")
        tool = self._name_of(call) or (call.get("title", "") if kind == "other" else kind)
        self._link.dialog(dialog, True, tool, _detail(call), answerable=True)

    def answer(self, dialog: str, *, allows: bool, more: Json | None = None) -> None:
        option = _option(self._open[dialog], "allow_once" if allows else "reject_once")
        self._close(dialog, _result(option) | (more or {}))

    def withdraw(self, dialog: str) -> None:
        if dialog in self._open:
            self._close(dialog, _result(None))

    def cancel(self) -> None:
        for dialog in list(self._open):
            self.withdraw(dialog)
        self.running.clear()

    def _close(self, dialog: str, result: Json) -> None:
        self._open.pop(dialog).respond(result)
        self._link.dialog(dialog, False)


def _option(request: _Request, kind: str) -> str | None:
    """An agent can list a lasting grant under `allow_once`. Among several, AX cannot tell which one is meant."""
    ids: list[str] = [option["optionId"] for option in request.options if option["kind"] == kind]
    ids = [one for one in ids if "always" not in one.lower()]
    return ids[0] if len(ids) == 1 or (ids and kind == "reject_once") else None


def _result(option: str | None) -> Json:
    return {"outcome": {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}}


def _diffs(call: Json) -> list[Json]:
    return [part for part in call.get("content", ()) if part.get("type") == "diff"]


def _detail(call: Json) -> str:
    """The inputs, where there are any: a title may be the model's own account of them."""
    given = call.get("rawInput")
    if isinstance(given, dict):
        return describe_call({key: value for key, value in given.items() if value is not None})
    texts = [part["content"].get("text") for part in call.get("content", ()) if part.get("type") == "content"]
    changes = [f"{diff['path']}:\n{diff['newText']}" for diff in _diffs(call)]
    return "\n".join(filter(None, [given and json.dumps(given), call.get("title"), *texts, *changes]))
