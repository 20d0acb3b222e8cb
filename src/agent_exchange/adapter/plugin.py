"""For a harness that can load a JavaScript plugin for one launch. The plugin imports `./ax-link.mjs`."""

import json
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_exchange._protocol.sessions import Command, Ending, Result
from agent_exchange._protocol.states import Outcome, State
from agent_exchange._system.home import write_private

from ._failures import explain
from ._launch import Launch
from ._session import Link, Missing, Session, Unavailable, Wake

_SOCKET = "plugin.sock"
_LINK = Path(__file__).with_name("ax-link.mjs")
_LOAD_SECONDS = 30
# The events that are calls of `Link` as they stand.
_PASSED_ON = ("taken", "turn_started", "model_answered", "dialog", "work", "compacted", "edited", "said", "spent")


def install(launch: Launch, plugin: Path, *modules: Path, into: str = ".", **settings: object) -> Path:
    """Copy `plugin` and its `modules` to the launch's folder, where no upgrade changes them. Returns the copy.

    `into` is a subfolder, for a harness that looks for its plugins in a certain place.
    """
    ours = {"name": launch.name, "socket": str(launch.socket(_SOCKET)), "bridge": launch.bridge_command}
    launch.write(f"{into}/ax-settings.json", ours | {"instructions": launch.instructions} | settings)
    for module in (_LINK, *modules):
        write_private(launch.folder / into / module.name, module.read_text("utf-8"))
    return write_private(launch.folder / into / plugin.name, plugin.read_text("utf-8"))


class PluginSession(Session):
    """Leaves the work to the plugin. `tool_prefix` is what the harness puts before the name of an AX tool."""

    queues_wakes = False

    def __init__(self, launch: Launch, link: Link, tool_prefix: str) -> None:
        super().__init__(launch, link)
        self._tool_prefix = tool_prefix
        self._listener: socket.socket | None = None
        self._plugin: socket.socket | None = None
        self._last_sign = time.monotonic()
        self._tool_runs = False
        self._handlers: list[str] = []  # the plugin's, by name

    def note_for(self, wake: Wake) -> str:
        """Something to record before the wake is sent, such as the native id that it is to have."""
        return ""

    def connect(self) -> None:
        self._plugin = self._accept()
        self._plugin.settimeout(5)
        lines = self._plugin.makefile("rb")

        def receive() -> Any:
            if not (line := lines.readline()).endswith(b"\n"):
                raise ConnectionResetError
            return json.loads(line)

        hello = receive()
        if not self.launch.claim(hello["pid"]):
            self._send("refused", True)
            raise Unavailable
        self._plugin.settimeout(None)
        self._handlers, self._tool_runs = hello["handlers"], False
        self.link.show(takes_warnings="warn" in self._handlers)
        for event in hello["events"]:
            self.handle(event)
        self.link.listen(receive, self.handle)
        self.bound_changed()

    def _accept(self) -> socket.socket:
        if not self._listener:
            (path := self.launch.socket(_SOCKET)).unlink(missing_ok=True)
            self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
            self._listener.settimeout(0.5)
            path.chmod(0o600)
        with suppress(TimeoutError):
            return self._listener.accept()[0]
        # Until the harness has started a bridge, it may be at a dialog.
        if not self.launch.bridge_alive():
            self._last_sign = time.monotonic()
        overdue = time.monotonic() - self._last_sign > _LOAD_SECONDS
        raise Unavailable("it has not loaded AX's plugin. Its own log may say why." if overdue else "")

    def disconnect(self) -> None:
        plugin, self._plugin = self._plugin, None
        if plugin:
            self._last_sign = time.monotonic()
            with plugin:
                plugin.shutdown(socket.SHUT_RDWR)

    def handle(self, event: list[Any]) -> None:
        """Each of the plugin's events comes here."""
        match event:
            case ["show", view]:
                self.link.show(**view)
            case ["settle", attempt, outcome] if attempt in self.link.wakes:
                self.link.settle(attempt, Outcome(outcome))
            case ["found", attempt, outcome]:
                self.link.found(attempt, Outcome(outcome))
            case ["turn_retrying", failure]:
                self.link.turn_retrying(*explain(failure, is_retried=True))
            case ["turn_ended", ending, failure]:
                cause, detail, resets_at = explain(failure, is_retried=False)
                self.link.turn_ended(ending and Ending(ending), cause, detail, resets_at=resets_at)
            case ["dialog", dialog, False]:
                self.link.answered(dialog, Result.NEEDLESS)  # any answer of AX's is still on its way
                self.link.dialog(dialog, False)
            case ["tool", _, is_running]:
                self._tool_runs = is_running
                self.warnings_arrived()
            case ["interrupted", result]:
                self.link.finish(Command.INTERRUPT, Result(result))
            case ["answered", dialog, result]:
                self.link.answered(dialog, Result(result))
            case ["lacks", call]:
                raise Missing(call)
            case [method, *arguments] if method in _PASSED_ON:
                getattr(self.link, method)(*arguments)

    def _send(self, kind: str, value: object) -> None:
        if self._plugin:
            self._plugin.sendall(json.dumps([kind, value]).encode() + b"\n")

    def _describe(self, wake: Wake) -> dict[str, object]:
        return {
            "attempt": wake.attempt,
            "conversation": wake.conversation,
            "outcome": wake.outcome,
            "note": wake.note,
            "heading": wake.heading,
            "text": wake.text(self._tool_prefix),
            "preview": wake.preview(),
            "urgent": wake.urgent,
        }

    def wake(self, wake: Wake) -> Outcome:
        wake = wake._replace(note=self.note_for(wake))
        self.link.settle(wake.attempt, Outcome.PENDING, wake.note)
        self._send("wake", self._describe(wake))
        return Outcome.PENDING

    def recall(self, wake: Wake) -> Outcome:
        self._send("recall", self._describe(wake))
        return wake.outcome

    def find(self, wakes: Sequence[Wake]) -> None:
        for wake in wakes:
            self._send("find", self._describe(wake))

    def bound_changed(self) -> None:
        self._send("bound", self.link.bound)

    def warnings_arrived(self) -> None:
        if self._tool_runs and (text := self.link.take_warnings()):
            self._send("warn", text)

    def tell(self, text: str) -> None:
        self._send("tell", text)

    def answer(self, dialog: str, denial: str | None) -> None:
        self._send("answer", {"dialog": dialog, "denial": denial})

    def interrupt(self) -> Result | None:
        if "interrupt" not in self._handlers:
            return Result.UNSUPPORTED
        if self.link.state is State.IDLE:
            return Result.NEEDLESS
        self._send("interrupt", None)
        return None
