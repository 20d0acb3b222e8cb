"""Starting Codex's app server. One that cannot load its settings runs on with the defaults, so AX ends it."""

import os
from contextlib import suppress

from agent_exchange.adapter import AxError, Launch

SOCKET = "codex.sock"
COMMAND = "backend-command.json"
_DROPPED = "Invalid configuration"


def start(launch: Launch) -> None:
    launch.socket(SOCKET).unlink(missing_ok=True)
    launch.start_backend(launch.read(COMMAND), listens_at=launch.socket(SOCKET))
    # Its log is the cheaper witness, unless the person has changed what goes there.
    if (_DROPPED in launch.backend_output() or "RUST_LOG" in os.environ) and (cause := _why_dropped(launch)):
        launch.end_backend()
        raise AxError(
            "harness_failed",
            f"Codex cannot load its settings, and would run without them: {cause}. Mend that, and launch it again.",
        )


def _why_dropped(launch: Launch) -> str:
    from agent_exchange.adapter.rpc import Refused

    from .app_server import AppServer

    with AppServer(launch.socket(SOCKET)) as server, suppress(Refused):
        server.ask("config/read")  # its warnings come ahead of any answer
    causes = (warning.get("details") or "no cause is given" for warning in server.warnings if _is_drop(warning))
    return " ".join(next(causes, "").split()).removesuffix(".")


def _is_drop(warning: dict[str, str]) -> bool:
    return warning.get("summary", "").startswith(_DROPPED)
