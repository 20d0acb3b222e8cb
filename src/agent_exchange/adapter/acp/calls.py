"""The tool calls of the running turn, and the agent's requests for permission to make them."""

import json
from collections.abc import Callable

from .._session import Link
from ..hooks import describe_call
from .wire import Json, Wire

_ENDED = ("completed", "failed")
_CHANGES_FILES = ("edit", "delete", "move")


class Calls:
    """`name_of` gives a call's tool where the harness vouches for it, and `is_approved` says which need no dialog."""

    def __init__(
        self, link: Link, wire: Wire, name_of: Callable[[Json], str], is_approved: Callable[[str], bool]
    ) -> None:
        self._link = link
        self._wire = wire
        self._name_of = name_of
        self._is_approved = is_approved
        self.running: dict[str, Json] = {}  # by id, each with all that its updates have said
        self._asked: dict[str, Json] = {}  # the open requests, by dialog

    def updated(self, update: Json) -> None:
        """A call that is first seen at its end changes nothing: it may be history, which is replayed at a load."""
        call_id = update["toolCallId"]
        was_running, call = call_id in self.running, self._merged(update)
        if call.get("status") not in _ENDED:
            return
        del self.running[call_id]
        if was_running and call["status"] == "completed" and call.get("kind") in _CHANGES_FILES:
            self._link.edited(place["path"] for place in [*call.get("locations", ()), *_diffs(call)])
        for dialog, request in list(self._asked.items()):
            if request["params"]["toolCall"]["toolCallId"] == call_id:
                self._close(dialog, None)

    def _merged(self, update: Json) -> Json:
        call = self.running.setdefault(update["toolCallId"], {})
        call.update({key: value for key, value in update.items() if value})
        return call

    def asked(self, request: Json) -> None:
        call = self._merged(request["params"]["toolCall"])
        tool, yes = self._name_of(call), _option(request, "allow_once")
        if yes and self._is_approved(tool):
            self._answer(request, yes)
        elif yes:
            self._asked[dialog := json.dumps(request["id"])] = request
            self._link.dialog(dialog, True, tool or call.get("kind", ""), _detail(call), answerable=True)
        else:  # AX grants nothing that lasts, and nobody else could answer
            self._answer(request, _option(request, "reject_once"))

    def answer(self, dialog: str, *, allows: bool) -> None:
        self._close(dialog, _option(self._asked[dialog], "allow_once" if allows else "reject_once"))

    def cancel(self) -> None:
        for dialog in list(self._asked):
            self._close(dialog, None)
        self.running.clear()

    def _close(self, dialog: str, option: str | None) -> None:
        self._answer(self._asked.pop(dialog), option)
        self._link.dialog(dialog, False)

    def _answer(self, request: Json, option: str | None) -> None:
        outcome = {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}
        self._wire.answer(request, {"outcome": outcome})


def _option(request: Json, kind: str) -> str | None:
    """An agent can list a lasting grant under `allow_once`. Among several, AX cannot tell which one is meant."""
    options = (option for option in request["params"]["options"] if option["kind"] == kind)
    ids: list[str] = [option["optionId"] for option in options if "always" not in option["optionId"].lower()]
    return ids[0] if len(ids) == 1 or (ids and kind == "reject_once") else None


def _diffs(call: Json) -> list[Json]:
    return [part for part in call.get("content", ()) if part.get("type") == "diff"]


def _detail(call: Json) -> str:
    """The inputs come first, as a title may be the model's own account of them."""
    given = call.get("rawInput")
    if isinstance(given, dict):
        return describe_call({key: value for key, value in given.items() if value is not None})
    texts = [part["content"].get("text") for part in call.get("content", ()) if part.get("type") == "content"]
    changes = [f"{diff['path']}:\n{diff['newText']}" for diff in _diffs(call)]
    return "\n".join(filter(None, [given and json.dumps(given), call.get("title"), *texts, *changes]))
