"""One run of an agent, from its handshake to its last turn. Each prompt is AX's own words, and never a peer's."""

import re
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from agent_exchange._protocol.sessions import Cause, Ending, Level, Result, Tokens
from agent_exchange._protocol.states import Outcome
from agent_exchange._system.release import VERSION

from .._failures import explain
from .._harness import MESSAGING_TOOLS
from .._launch import Launch
from .._session import Link, Session, Wake
from . import AcpHarness
from .calls import Calls
from .usage import tokens_in
from .wire import Json, Wire, words_of

_PROTOCOL = 1
_AUTH_REQUIRED = -32000
_LOOK_SECONDS = 0.02
_LISTEN_SECONDS = 1
_SILENCE_SECONDS = 90
_KEPT_CHARACTERS = 2000
_RAN = "ran"  # the note of a wake whose turn has ended
_STATUS = re.compile(r"\b(?:status|code|error|HTTP)\W{0,4}([45]\d\d)\b", re.IGNORECASE)
_OUR_TOOL = re.compile(rf"(?:mcp[_.]+)?ax[_./-]+(?:{'|'.join(MESSAGING_TOOLS)})")
_CONFINED = re.compile(r"plan|read.?only", re.IGNORECASE)
_UNGUARDED = re.compile(r"yolo|bypass|full.?access|skip.?permissions|allow.?all$|always.?approve", re.IGNORECASE)


class AcpSession(Session):
    """As it stands, this is for an agent of which nothing is known. A subclass sets what its harness does otherwise."""

    queues_wakes = False
    # What the harness puts before the name of an AX tool.
    tool_prefix: ClassVar[str] = ""
    # A second prompt joins the running turn. In most agents it would cancel that turn.
    prompts_join: ClassVar[bool] = False
    # How long the first prompt waits for AX's server. An agent may start that only once it has a prompt.
    server_seconds: ClassVar[float] = 5

    def __init__(self, launch: Launch, link: Link, harness: AcpHarness) -> None:
        super().__init__(launch, link)
        self.harness = harness
        self.earlier, self.arguments = harness.opening(launch)
        self.conversation = ""
        self._is_connected = False
        self._prompts = 0  # that are still to be answered
        self._is_cancelled = False
        self._was_just_denied = False
        # Some agents expand `@file` in a prompt, and a role may have one.
        self._untold = [launch.instructions.replace("@", "\\u0040")]
        self._said = ""
        self._heard_at = 0.0
        self._output_read = 0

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

    def is_approved(self, tool: str) -> bool:
        """Whether AX answers a request for this tool. False if the plan pre-approves: the person's rule then asks."""
        return bool(_OUR_TOOL.fullmatch(tool))

    def level_of(self, mode: str) -> Level:
        if any(map(_UNGUARDED.search, [mode, *self.harness.acp_arguments, *self.arguments.words])):
            return Level.UNGUARDED
        return Level.CONFINED if _CONFINED.fullmatch(mode) else Level.ORDINARY

    def tokens_of(self, result: Json) -> Tokens | None:
        """What a prompt has used, given its result."""
        return tokens_in(result.get("usage"))

    def failure_of(self, result: Json) -> Json | None:
        """The `detail` and any HTTP `status` of a turn that has failed, although its prompt has a result."""
        if result.get("stopReason") == "refusal":
            return {"cause": Cause.POLICY, "detail": self._said or "The model refused to go on."}
        return None

    def notified(self, method: str, params: Json) -> None:
        """Each notification comes here."""
        if method == "session/update" and params["sessionId"] == self.conversation:
            self._updated(params["update"])

    # The handshake.

    def connect(self) -> None:
        if self._is_connected:
            return
        self._is_connected = True
        self.wire = Wire(self.launch, self.link, self._handle)
        self._calls = Calls(self.link, self.wire, self.name_of, self.is_approved)
        self.link.show(problem=f"it has not answered. Check that its command speaks {self.harness.route}.")
        client = {"name": "ax", "version": VERSION}
        hello = {"protocolVersion": _PROTOCOL, "clientCapabilities": {}, "clientInfo": client}
        self.require("initialize", hello, self._open)

    def disconnect(self) -> None:
        """Pipes cannot be opened again."""
        self.launch.give_up(f"AX did not understand {self.harness.title}.")

    def require(self, method: str, params: Json, then: Callable[[Json], object], remedy: str = "") -> None:
        """Make a call without which the agent is of no use. `then` gets its result."""

        def answered(answer: Json) -> None:
            if not (error := answer.get("error")):
                then(answer.get("result") or {})
                return
            sign_in = f"Run `{self.harness.command}` by itself, and sign in."
            advice = sign_in if error.get("code") == _AUTH_REQUIRED else remedy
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
        self.show_mode((result.get("modes") or {}).get("currentModeId") or _mode_among(result) or "")
        self.configure(partial(self._await_server, self.link.now() + self.server_seconds))

    def _await_server(self, deadline: float) -> None:
        if self.launch.has_listed_tools or self.link.now() > deadline:
            self.link.show(conversation=self.conversation, tools=True, steers=self.prompts_join)
        else:
            self.link.later(_LOOK_SECONDS, partial(self._await_server, deadline))

    def show_mode(self, mode: str) -> None:
        self.link.show(permission_mode=mode, level=self.level_of(mode))

    # Turns.

    def wake(self, wake: Wake) -> Outcome:
        if self._is_cancelled:
            return Outcome.DECLINED
        self._prompt(wake.text(self.tool_prefix))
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
        failure = _failure_in(answer["error"]) if answer.get("error") else self.failure_of(result)
        if self._was_just_denied and self._untold and not (failure or self._is_cancelled):
            self._prompt()  # the harness ends a turn at a "no"
        else:
            self._end_turn(failure, is_interrupted=self._is_cancelled or result.get("stopReason") == "cancelled")

    def _end_turn(self, failure: Json | None, *, is_interrupted: bool) -> None:
        """After a cancel, some agents report a normal end, and some an error."""
        self._is_cancelled = False
        self._calls.cancel()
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
        if self._calls.running:
            self._heard_at = self.link.now()
        elif complaint := next(filter(_STATUS.search, lines), None):
            self.retrying(failure_from(complaint))
        elif self.link.now() - self._heard_at > _SILENCE_SECONDS:
            self.retrying({"detail": f"no word from its model for {_SILENCE_SECONDS} s. It may be retrying, or slow"})

    def interrupt(self) -> Result | None:
        if not self._prompts:
            return Result.NEEDLESS
        self._is_cancelled = True
        self.wire.notify("session/cancel", {"sessionId": self.conversation})
        self._calls.cancel()
        return None

    def answer(self, dialog: str, denial: str | None) -> None:
        """The protocol's "no" has no reason, so the person's goes in a prompt."""
        if denial is not None:
            self._untold.append(f"The person denied your last request for permission. {denial}".strip())
            self._was_just_denied = True
            if self.prompts_join:
                self._prompt()
        self._calls.answer(dialog, allows=denial is None)

    # What the agent says.

    def _handle(self, message: Json) -> None:
        if "id" not in message:
            self.notified(message["method"], message.get("params") or {})
        elif message["method"] == "session/request_permission":
            self._calls.asked(message)
        else:
            self.wire.refuse(message)

    def _updated(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if mode := update.get("currentModeId") or _mode_among(update):
            self.show_mode(mode)
        if kind == "compaction_update" and update.get("status") == "completed" and self._prompts:
            self.link.compacted()
        if kind in ("tool_call", "tool_call_update") and (self._prompts or update["toolCallId"] in self._calls.running):
            self._calls.updated(update)
        text = update["content"].get("text", "") if kind in ("agent_message_chunk", "agent_thought_chunk") else ""
        if self._prompts and (text or kind == "tool_call"):  # with no prompt open, it is history
            self._heard_at, self._was_just_denied = self.link.now(), False
            self._said = (self._said + text)[-_KEPT_CHARACTERS:] if kind == "agent_message_chunk" else ""
            self.link.model_answered()
            self.link.said(self._said)


def _mode_among(settings: Json) -> str | None:
    options = settings.get("configOptions") or ()
    return next((str(option["currentValue"]) for option in options if option.get("category") == "mode"), None)


def failure_from(words: str) -> Json:
    return {"detail": words, "status": int(found[1]) if (found := _STATUS.search(words)) else 0}


def _failure_in(error: Json) -> Json:
    """Some agents give the provider's HTTP status as the code."""
    failure, code = failure_from(words_of(error)), error.get("code")
    if code == _AUTH_REQUIRED:
        return failure | {"cause": Cause.SIGN_IN}
    return failure | {"status": code} if code in range(400, 600) else failure
