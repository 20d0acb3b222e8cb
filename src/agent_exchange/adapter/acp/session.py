"""One run of an agent, from its handshake to its last turn. Each prompt is AX's own words, and never a peer's."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

from agent_exchange._protocol.sessions import Cause, Ending, Level, Result, Tokens
from agent_exchange._protocol.states import Outcome, State
from agent_exchange._system.release import VERSION

from .._failures import explain
from .._harness import MESSAGING_TOOLS
from .._launch import Launch
from .._session import Link, Session, Wake
from . import AcpHarness, word_denial
from .calls import Calls
from .errors import AUTH_REQUIRED, failure_from, failure_in, is_complaint, words_of
from .usage import tokens_in
from .wire import Json, Wire

_PROTOCOL = 1
_LOOK_SECONDS = 0.02
_LISTEN_SECONDS = 1
_LAST_OUTPUT_SECONDS = 1
_SILENCE_SECONDS = 90
_KEPT_CHARACTERS = 2000
_RAN = "ran"  # the note of a wake whose turn has ended
_OUR_TOOL = re.compile(rf"(?:mcp[_.]+)?ax[_./-]+(?:{'|'.join(MESSAGING_TOOLS)})")
_CONFINED = re.compile(r"plan|read.?only", re.IGNORECASE)
_UNGUARDED = re.compile(r"yolo|bypass|full.?access|skip.?permissions|allow.?all$|always.?approve", re.IGNORECASE)


class AcpSession(Session):
    """As it stands, this is for an agent of which nothing is known. A subclass sets what its harness does otherwise."""

    queues_wakes = False
    # What the harness puts before the name of an AX tool.
    tool_prefix: ClassVar[str] = ""
    # `steer` works. In most agents a second prompt would cancel the running turn.
    steers: ClassVar[bool] = False
    # The first prompt has AX's instructions, as many agents drop those of a server.
    needs_instructions: ClassVar[bool] = True
    # How long the first prompt waits for AX's server to start. An agent may start it only once it has a prompt.
    server_seconds: ClassVar[float] = 5
    # For a harness that should have started it by then: why it may not have, and the remedy.
    without_server: ClassVar[str] = ""
    # It may say only on its standard error that a request of its model has failed.
    prints_retries: ClassVar[bool] = True

    def __init__(self, launch: Launch, link: Link, harness: AcpHarness) -> None:
        super().__init__(launch, link)
        self.harness = harness
        self.earlier, self.arguments = harness.opening(launch)
        self.conversation = ""
        self._prompts = 0  # that are still to be answered
        self._is_cancelled = False
        self._was_just_denied = False
        # Some agents expand `@file` in a prompt, and a role may have one.
        self._untold = [launch.instructions.replace("@", "\\u0040")] if self.needs_instructions else []
        self.held: list[str] = []  # by `steer`. What is still here at a prompt's end makes the turn go on
        self._said = ""
        self._heard_at = 0.0
        self._output_read = 0
        self.calls = Calls(link, self.name_of, self.is_approved)
        self.wire = Wire(launch, link, self._handle)

    # What a subclass may change.

    def servers(self) -> list[Json]:
        command, *words = self.launch.bridge_command
        return [{"name": "ax", "command": command, "args": words, "env": []}]

    def configure(self, done: Callable[[], object]) -> None:
        """The conversation is open, and has had no prompt in this run."""
        done()

    def name_of(self, call: Json) -> str:
        """The tool of a call, from fields that its model cannot write. A title is no such field."""
        return str(call.get("name", ""))

    def is_approved(self, tool: str, asked: Json) -> bool:
        """Whether AX says yes to this request. Never where the plan pre-approves: the person's own rule then asks."""
        return bool(_OUR_TOOL.fullmatch(tool))

    def deny(self, dialog: str, reason: str) -> None:
        """The protocol's "no" has no reason, so the person's goes in a prompt."""
        self._untold.append(word_denial(reason))
        self._was_just_denied = True
        self.calls.answer(dialog, allows=False)

    def steer(self, text: str) -> None:
        """Add AX's words to the running turn."""
        self._prompt(text)

    def requested(self, request: Json) -> None:
        """Each request but those for permission comes here."""
        self.wire.refuse(request)

    def is_remark(self, text: str) -> bool:
        """Each piece of a message or a thought comes here. True if it is the harness's own, and not its model's."""
        return False

    def mode_in(self, settings: Json) -> str | None:
        """The permission mode, if this result or update has it."""
        options = (one for one in settings.get("configOptions") or () if one.get("category") == "mode")
        mode = (settings.get("modes") or settings).get("currentModeId")
        return mode or next((str(option["currentValue"]) for option in options), None)

    def level_of(self, mode: str) -> Level:
        if any(map(_UNGUARDED.search, [mode, *self.harness.acp_arguments, *self.arguments.words])):
            return Level.UNGUARDED
        return Level.CONFINED if _CONFINED.fullmatch(mode) else Level.ORDINARY

    def tokens_of(self, result: Json) -> Tokens | None:
        """What a prompt has used, given its result."""
        return tokens_in(result.get("usage"))

    def failure_of(self, answer: Json) -> Json | None:
        """If this answer to a prompt is a failure: its `detail`, and any `cause` or HTTP `status`."""
        if answer.get("error"):
            return failure_in(answer["error"])
        if answer["result"].get("stopReason") == "refusal":
            return {"cause": Cause.POLICY, "detail": self._said or "The model refused to go on."}
        return None

    def notified(self, method: str, params: Json) -> None:
        """Each notification comes here."""
        if method == "session/update" and params["sessionId"] == self.conversation:
            self._updated(params["update"])

    # The handshake.

    def connect(self) -> None:
        self.link.show(problem=f"it has not answered. Check that its command speaks {self.harness.route}.")
        client = {"name": "ax", "version": VERSION}
        hello = {"protocolVersion": _PROTOCOL, "clientCapabilities": {}, "clientInfo": client}
        self.require("initialize", hello, self._open)

    def disconnect(self) -> None:
        """Pipes cannot be opened again."""
        self.launch.give_up(f"AX did not understand {self.harness.title}.")

    def close(self) -> None:
        self.wire.has_ended.wait(_LAST_OUTPUT_SECONDS)

    def require(self, method: str, params: Json, then: Callable[[Json], object], remedy: str = "") -> None:
        """Make a call without which the agent is of no use. `then` gets its result."""

        def answered(answer: Json) -> None:
            if not (error := answer.get("error")):
                then(answer.get("result") or {})
                return
            sign_in = f"Run `{self.harness.command}` by itself, and sign in."
            advice = sign_in if error.get("code") == AUTH_REQUIRED else remedy
            self.launch.give_up(f"{self.harness.title} refused {method}: {words_of(error).rstrip('.')}. {advice}")

        self.wire.request(method, params, answered)

    def _open(self, about: Json) -> None:
        if (version := about.get("protocolVersion")) != _PROTOCOL:
            self.launch.give_up(f"It speaks version {version} of {self.harness.route}, and AX speaks {_PROTOCOL}.")
            return
        self.link.show(problem="")
        able, setup = about.get("agentCapabilities") or {}, {"cwd": self.launch.workspace, "mcpServers": self.servers()}
        resumes = (able.get("sessionCapabilities") or {}).get("resume") is not None  # which replays no history
        if self.earlier and (resumes or able.get("loadSession")):
            method, remedy = "session/resume" if resumes else "session/load", "To start afresh, launch it with --new."
            self.require(method, setup | {"sessionId": self.earlier}, partial(self._opened, self.earlier), remedy)
        else:
            self.link.show(continues=self.earlier or "")
            self.require("session/new", setup, lambda result: self._opened(result["sessionId"], result))

    def _opened(self, conversation: str, result: Json) -> None:
        self.conversation = conversation
        self.show_mode(self.mode_in(result) or "")
        self.configure(partial(self._await_server, self.link.now() + self.server_seconds))

    def choose(self, settings: Mapping[str, str | None], done: Callable[[], object]) -> None:
        """For `configure`: set each of the conversation's options that has a value here."""
        if not (name := next((name for name, value in settings.items() if value), None)):
            done()
            return

        def chosen(result: Json) -> None:
            if mode := self.mode_in(result):
                self.show_mode(mode)
            self.choose({**settings, name: None}, done)

        params = {"sessionId": self.conversation, "configId": name, "value": settings[name]}
        self.require("session/set_config_option", params, chosen, f"Launch it with another {name}.")

    def _await_server(self, deadline: float) -> None:
        is_late = self.link.now() >= deadline
        if self.launch.has_listed_tools or (is_late and not self.without_server):
            self.link.show(conversation=self.conversation, tools=True, steers=self.steers)
        elif is_late and not self.launch.bridge_alive():
            self.launch.give_up(f"{self.harness.title} has not started AX's MCP server. {self.without_server}")
        else:
            self.link.later(_LOOK_SECONDS, partial(self._await_server, deadline))

    def show_mode(self, mode: str) -> None:
        self.link.show(permission_mode=mode, level=self.level_of(mode))

    # Turns.

    def wake(self, wake: Wake) -> Outcome:
        if self._is_cancelled:
            return Outcome.DECLINED
        (self.steer if self._prompts else self._prompt)(wake.text(self.tool_prefix))
        self.link.taken(wake.attempt)
        return Outcome.PENDING

    def recall(self, wake: Wake) -> Outcome:
        """The process that had it has ended, and its model has not had the text."""
        return Outcome.ACCEPTED if wake.note == _RAN else Outcome.DIED

    def _prompt(self, *texts: str) -> None:
        text, self._untold = "\n\n".join([*self._untold, *texts]), []
        if self.link.turn is None:
            self.link.turn_started()
            self._said, self._output_read = "", len(self.launch.backend_output())
        self._prompts, self._heard_at, self._was_just_denied = self._prompts + 1, self.link.now(), False
        prompt = {"sessionId": self.conversation, "prompt": [{"type": "text", "text": text}]}
        self.wire.request("session/prompt", prompt, self._prompt_answered)
        self.link.later(_LISTEN_SECONDS, self._listen_for_trouble)

    def _prompt_answered(self, answer: Json) -> None:
        self._prompts -= 1
        result = answer.get("result") or {}
        if tokens := self.tokens_of(result):
            self.link.spent(tokens)
        if self._prompts:
            return
        failure = self.failure_of(answer | {"result": result})
        held, self.held = self.held, []
        if (held or self._was_just_denied) and not (failure or self._is_cancelled):  # many end a turn at a "no"
            self._prompt(*held)
        else:
            was_cancelled = not failure and result.get("stopReason") == "cancelled"
            self._end_turn(failure, is_interrupted=self._is_cancelled or was_cancelled)

    def _end_turn(self, failure: Json | None, *, is_interrupted: bool) -> None:
        """After a cancel, some agents report a normal end, and some an error."""
        self._is_cancelled = False
        self.calls.cancel()
        if is_interrupted:
            self.link.turn_ended(Ending.INTERRUPTED)
            return
        if not failure and self.link.wakes and not self.launch.bridge_alive():
            self.launch.give_up(f"It is not running AX's MCP server, so it cannot read its mail. {self._said}")
            return
        for wake in list(self.link.wakes.values()):
            self.link.settle(wake.attempt, wake.outcome, _RAN)
        if failure:
            cause, detail, resets_at = explain(failure, is_retried=False)
            self.link.turn_ended(Ending.FAILED, cause, detail, resets_at=resets_at)
        else:
            self.link.turn_ended(Ending.COMPLETED)

    def retrying(self, failure: Json) -> None:
        """The harness will ask its model again. `failure` is as for `failure_of`."""
        self._heard_at = float("inf")  # its silence is explained
        self.link.turn_retrying(*explain(failure, is_retried=True))

    def _listen_for_trouble(self) -> None:
        """The protocol has no word for a retry. An agent says nothing meanwhile, but it may print the cause."""
        if not self._prompts:
            return
        self.link.later(_LISTEN_SECONDS, self._listen_for_trouble)
        output = self.launch.backend_output()
        lines, self._output_read = output[self._output_read :].splitlines(), len(output)
        if self.calls.running:
            self._heard_at = self.link.now()
        elif self.prints_retries and (complaint := next(filter(is_complaint, lines), None)):
            self.retrying(failure_from(complaint))
        elif self.link.now() - self._heard_at > _SILENCE_SECONDS:
            self.retrying({"cause": Cause.SILENCE})

    def interrupt(self) -> Result | None:
        if self.link.state is State.IDLE:
            return Result.NEEDLESS
        self._is_cancelled = bool(self._prompts)  # or else the harness has begun a turn by itself
        self.cancel_prompt()
        self.calls.cancel()
        return None if self._prompts else Result.DONE

    def cancel_prompt(self) -> None:
        self.wire.notify("session/cancel", {"sessionId": self.conversation})

    def answer(self, dialog: str, denial: str | None) -> None:
        if denial is None:
            self.calls.answer(dialog, allows=True)
        else:
            self.deny(dialog, denial)

    # What the agent says.

    def _handle(self, message: Json) -> None:
        if "id" not in message:
            self.notified(message["method"], message.get("params") or {})
        elif message["method"] == "session/request_permission":
            self.calls.asked(json.dumps(message["id"]), message["params"], partial(self.wire.answer, message))
        else:
            self.requested(message)

    def _updated(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if mode := self.mode_in(update):
            self.show_mode(mode)
        if kind == "compaction_update" and update.get("status") == "completed" and self._prompts:
            self.link.compacted()
        if kind in ("tool_call", "tool_call_update") and (self._prompts or update["toolCallId"] in self.calls.running):
            self.calls.updated(update)
        text = update["content"].get("text", "") if kind in ("agent_message_chunk", "agent_thought_chunk") else ""
        if self._prompts and (kind == "tool_call" or (text and not self.is_remark(text))):  # or else it is history
            self._heard_at, self._was_just_denied = self.link.now(), False
            self._said = (self._said + text)[-_KEPT_CHARACTERS:] if kind == "agent_message_chunk" else ""
            self.link.model_answered()
            self.link.said(self._said)
