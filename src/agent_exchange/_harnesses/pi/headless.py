"""Pi with no terminal: its RPC mode, with the same extension. Only the dialogs of extensions use the pipes."""

import json
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from agent_exchange.adapter import Arguments, Intent, Launch, Link, Plan, Session, UsageError
from agent_exchange.adapter.acp import word_denial
from agent_exchange.adapter.plugin import PluginSession

from . import PREFIX, Pi


class HeadlessPi(Pi):
    has_terminal = False

    def check(self, arguments: Arguments) -> Intent:
        if arguments.positionals:
            raise UsageError("a headless agent takes no opening prompt. Send it its task with `ax ask` or `ax send`.")
        return super().check(arguments)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        plan = super().plan(launch, arguments.without("--mode"), conversation)
        return Plan(["--mode", "rpc", *plan.arguments])

    def session(self, launch: Launch, link: Link) -> Session:
        return _RpcSession(launch, link)


class _RpcSession(PluginSession):
    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link, PREFIX)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        """Not through `link.listen`: Pi would stall if nobody read its output while its extension is loading."""
        for line in self.launch.pipes.output:
            if line.startswith(b'{"type":"extension_ui_request"'):
                self.link.soon(partial(self._ask, json.loads(line)))

    def _ask(self, request: dict[str, Any]) -> None:
        if request["method"] == "confirm":
            self.link.dialog(request["id"], True, "", f"{request['title']}\n{request['message']}", answerable=True)
        elif request["method"] in ("select", "input", "editor"):
            self._write(type="extension_ui_response", id=request["id"], cancelled=True)

    def handle(self, event: list[Any]) -> None:
        if event[0] != "dialog":
            super().handle(event)

    def answer(self, dialog: str, denial: str | None) -> None:
        if denial is not None and self.link.turn is not None:
            self._write(type="steer", message=word_denial(denial))
        self._write(type="extension_ui_response", id=dialog, confirmed=denial is None)
        self.link.dialog(dialog, False)

    def _write(self, **command: object) -> None:
        with suppress(OSError, ValueError):  # it is ending
            self.launch.pipes.input.write(json.dumps(command).encode() + b"\n")
            self.launch.pipes.input.flush()
