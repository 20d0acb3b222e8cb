"""Carrying out a tool call. Its arguments come from a model, so each is checked against the tool's schema."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.instructions import NOT_FOR_SUBAGENTS
from agent_exchange._protocol.operations import Ack, Agents, Cancel, Get, Outstanding, Reply, Send, Track
from agent_exchange._protocol.states import ReplyOutcome
from agent_exchange._protocol.wire import for_model
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.release import ax_command
from agent_exchange.adapter import Harness, Launch

from .guidance import SCHEMAS
from .paging import part_of
from .piling import pile_up
from .stdio import text_result

Json = dict[str, Any]

_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "string": ("a string", lambda value: type(value) is str),
    "number": ("a number", lambda value: type(value) in (int, float) and abs(value) < 1e18),
    "integer": ("a whole number, 0 or more", lambda value: type(value) is int and value >= 0),
    "boolean": ("true or false", lambda value: type(value) is bool),
    "array": ("an array of strings", lambda value: type(value) is list and all(type(item) is str for item in value)),
}
_BLANKS = ("", "null", "None")
_LONGEST_QUOTED = 100_000


class Tools:
    """Each tool is the method of the same name."""

    def __init__(self, folder: LaunchFolder, launch: Launch, harness: Harness) -> None:
        self.client = Client(folder.home, folder.record.token, by_tool=True)
        # A launched model ends its turn to wait. A program behind `ax attach` may not expect the notices.
        self._expects_replies = not folder.record.is_attached
        self._launch = launch
        self._harness = harness

    def call(self, tool: str, arguments: Json, meta: Json) -> Json:
        """The MCP result, for a success or a refusal."""
        try:
            if self._harness.is_subagent(self._launch, meta):
                raise AxError("subagent", NOT_FOR_SUBAGENTS)
            self.client.conversation = self._harness.caller(meta)
            return text_result(for_model(getattr(self, tool)(**_checked(tool, arguments))))
        except AxError as error:
            return text_result(for_model(error.as_json())) | {"isError": True}

    def list_agents(self, all: bool = False) -> Mapping[str, object]:
        return self.client.call(Agents(everyone=all))

    def send_message(
        self,
        target: str,
        text: str,
        client_message_id: str | None = None,
        ttl_seconds: float | None = None,
        expect_reply: bool | None = None,
        urgent: bool = False,
        gather: bool = False,
    ) -> Mapping[str, object]:
        expects = self._expects_replies if expect_reply is None else expect_reply
        return self.client.call(
            Send(
                target,
                text,
                client_message_id=client_message_id,
                ttl_seconds=ttl_seconds,
                expect_reply=expects,
                urgent=urgent,
                gather=gather,
            )
        )

    def reply(
        self,
        message_id: str,
        text: str,
        outcome: ReplyOutcome | None = None,
        client_message_id: str | None = None,
        expect_reply: bool = False,
        urgent: bool = False,
    ) -> Mapping[str, object]:
        return self.client.call(
            Reply(
                message_id, text, outcome, client_message_id=client_message_id, expect_reply=expect_reply, urgent=urgent
            )
        )

    def get_message(
        self, message_id: str | None = None, thread: bool = False, offset: int = 0, all: bool = False
    ) -> Mapping[str, object]:
        if offset and not message_id:
            raise AxError("bad_request", "offset needs the message_id of the text that goes on. Nothing was fetched.")
        limit = self._harness.result_limit(self._launch)
        first = dict(self.client.call(Get(message_id, thread=thread, offset=offset)))
        if all and not offset:
            return pile_up(
                first, lambda: dict(self.client.call(Get(None, thread=thread))), limit, named=bool(message_id)
            )
        return part_of(first, offset, limit)

    def ack_message(self, message_id: str) -> Mapping[str, object]:
        return self.client.call(Ack(message_id))

    def delivery_status(self, message_id: str | None = None) -> Mapping[str, object]:
        return self.client.call(Track(message_id)) if message_id else self.client.call(Outstanding())

    def cancel_message(self, message_id: str) -> Mapping[str, object]:
        return self.client.call(Cancel(message_id))

    def spawn_agent(self, **request: object) -> Mapping[str, object]:
        """In a process of its own, which can afford to load every adapter and terminal."""
        import subprocess

        if not self._harness.asks_before_spawn:
            raise AxError(
                "spawn_unapproved",
                f"a launch needs the person's approval, and AX cannot tell whether {self._harness.title} asks for it. "
                "Ask the person to run `ax spawn` in a terminal of their own.",
            )
        if self._harness.unasking_modes:
            self._check_person_was_asked()
        command = ax_command("_spawn", str(self._launch.folder))
        wanted = json.dumps(request | {"conversation": self.client.conversation})
        done = subprocess.run(command, input=wanted, capture_output=True, text=True, errors="replace")
        if not done.stdout:
            raise AxError("internal", f"the launch failed: {done.stderr.strip()[-500:]} See `ax spawn-status`.")
        result: Json = json.loads(done.stdout)
        if "error" in result:
            raise AxError(result["error"], result["message"])
        with suppress(AxError):  # the pane is open, whether or not there is news to add
            news = self.client.call(Outstanding()).items()
            result |= {key: value for key, value in news if key in ("unread", "briefing", "warnings")}
        return result

    def _check_person_was_asked(self) -> None:
        listing = self.client.call(Agents(detail=True, everyone=True))
        (own,) = (info for info in listing["agents"] if info["name"] == listing["you"])
        if (mode := own.get("permission_mode")) in self._harness.unasking_modes:
            raise AxError(
                "spawn_unapproved",
                f"a launch needs the person's approval, and {self._harness.title} asks for none in the mode {mode}. "
                "Ask the person to turn that mode off, or to run `ax spawn` in a terminal of their own.",
            )


def _checked(tool: str, arguments: Json) -> Json:
    """Models often fill an optional argument with null, in or out of quotes, or with an empty string."""
    properties, required = SCHEMAS[tool]["properties"], SCHEMAS[tool].get("required", ())
    for name in arguments:
        if name not in properties:
            takes = ", ".join(properties) or "none"
            raise AxError("bad_request", f"{tool} has no argument {name[:60]!r}. It takes: {takes}.")
    meant = {name: _as_meant(value, properties[name]["type"]) for name, value in arguments.items()}
    given = {
        name: value for name, value in meant.items() if value is not None and (value not in _BLANKS or name in required)
    }
    for name in required:
        if name not in given:
            raise AxError("bad_request", f"{tool} needs the argument {name}.")
    for name, value in given.items():
        kind, fits = _TYPES[properties[name]["type"]]
        if not fits(value):
            raise AxError("bad_request", f"{name} must be {kind}.")
        if value not in (choices := properties[name].get("enum", [value])):
            raise AxError("bad_request", f"{name} must be one of: {', '.join(choices)}. Nothing was sent.")
    return given


def _as_meant(value: object, wanted: str) -> object:
    """Some models put every value in quotes, and some leave them off a text that is a number."""
    if wanted == "string":
        return json.dumps(value) if type(value) in (int, float, bool) else value
    if isinstance(value, str) and len(value) < _LONGEST_QUOTED:
        with suppress(ValueError, RecursionError):
            value = json.loads(value if wanted == "array" else value.lower().replace("none", "null"))
    return int(value) if wanted == "integer" and isinstance(value, float) and value.is_integer() else value
