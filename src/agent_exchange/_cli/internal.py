"""The commands that AX runs itself."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.release import VERSION


def _broker(home: str) -> int:
    sys.modules["ssl"] = None  # type: ignore[assignment]  # asyncio then does without it, and a megabyte is saved
    from agent_exchange._broker.daemon import serve

    return serve(Home.at(home))


def _bridge(folder: str) -> int:
    from agent_exchange._bridge.server import Bridge

    return Bridge(LaunchFolder(Path(folder))).serve()


def _waker(folder: str, *flags: str) -> int:
    from agent_exchange._waker.detached import serve

    return serve(LaunchFolder(Path(folder)), has_lock="--locked" in flags)


def _keeper(folder: str, *words: str) -> int:
    from agent_exchange._headless.keeper import serve

    return serve(Path(folder), list(words))


def _checker(home: str, member: str) -> int:
    from agent_exchange._work.checker import serve

    return serve(Home.at(home), member)


def _gateway(home: str, link: str) -> int:
    from agent_exchange._gateway.dialler import serve

    return serve(Home.at(home), link)


def _hook(folder: str) -> int:
    """It leaves alone a harness that another version of AX launched."""
    from agent_exchange.adapter import Launch, _registry

    record = LaunchFolder(Path(folder)).record
    return _registry.load(record.adapter).run_hook(Launch(Path(folder))) if record.version == VERSION else 0


def _spawn(folder: str) -> int:
    """The `spawn_agent` tool: its arguments on standard input, and its result on standard output."""
    from agent_exchange._launch.spawning import spawn
    from agent_exchange._launch.tickets import Ticket

    try:
        caller = LaunchFolder(Path(folder))
        wanted = {"cwd": caller.record.workspace, "args": []} | json.load(sys.stdin)
        conversation = wanted.pop("conversation")
        print(json.dumps(spawn(caller.home, caller, Ticket(**wanted), conversation=conversation)))
    except AxError as error:
        print(json.dumps(error.as_json()))
    return 0


def _pane(ticket: str, *flags: str) -> int:
    from agent_exchange._launch.spawning import start_in_pane

    start_in_pane(Path(ticket), own="--own" in flags)


def _attend(home: str, facts: str) -> int:
    from agent_exchange._launch.attending import attend

    return attend(Home.at(home), *json.loads(facts))


def _notify(home: str) -> int:
    from .alerting import deliver

    return deliver(Home.at(home), json.load(sys.stdin))


def _complete(*words: str) -> int:
    from .setup.completion import complete

    return complete(list(words))


_ALL = (_broker, _bridge, _waker, _keeper, _checker, _gateway, _hook, _spawn, _pane, _attend, _notify, _complete)
INTERNAL_COMMANDS: dict[str, Callable[..., int]] = {command.__name__: command for command in _ALL}
