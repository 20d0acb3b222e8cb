"""`ax demo`: a scripted team lands three tasks through the real AX and git, in a folder that is removed afterwards."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich.text import Text

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.console.opening import check_terminal, open_console
from agent_exchange._cli.display import console
from agent_exchange._cli.parsing import Parser
from agent_exchange._client import Client
from agent_exchange._protocol.addresses import USER
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Log, Send
from agent_exchange._protocol.results import LogEntry
from agent_exchange._system.home import Home
from agent_exchange._system.release import ax_command
from agent_exchange._system.toml import to_toml
from agent_exchange.adapter._registry import fill_in_names

from . import demo_agent
from .broker import ask_broker

_OPENING = """\
The four agents here are scripted: no model and no account is used.
AX, git and the check are the real ones, in a temporary folder.
"""
_CLOSING = """\
Now with your own agents:
  ax run {second} "Is the locking in db.py right?"    a second opinion
  ax init                                          a team for this project
To see this team in the console: ax demo --console"""
_TEAM = """\
[work]
check = {check}
land = true

[agents.lead]
harness = "scripted"
role = "Plans the work, and hands it out"
headless = true

[agents.coder]
harness = "scripted"
headless = true
count = 3
fresh = true
branch = "ax/coder"
"""
_IDENTITY = "[user]\nname = AX demo\nemail = demo@example.invalid\n"
_PATIENCE_SECONDS = 120


class _Stage:
    """With a home of its own, so that none of the person's settings of git or AX has a say."""

    def __init__(self, folder: Path) -> None:
        self.home, self._project = Home.at(str(folder / "ax")), folder / "shop"
        self._environment = {"HOME": str(folder), "AX_HOME": str(self.home.root), "GIT_CONFIG_NOSYSTEM": "1"}
        self._environment |= {name: os.environ[name] for name in ("PATH", "PYTHONUSERBASE") if name in os.environ}
        for made in (self.home.root, self._project, shared := folder / "begun"):
            made.mkdir(0o700, exist_ok=True)
        agent = to_toml([sys.executable, "-IS", demo_agent.__file__, str(shared)])
        check = to_toml(f"{shlex.quote(sys.executable)} -B -m doctest *.py")
        (folder / ".gitconfig").write_text(_IDENTITY)
        (self.home.root / "config.toml").write_text(f"notify.enabled = false\nharnesses.scripted.acp = {agent}\n")
        (self._project / "ax.toml").write_text(_TEAM.format(check=check))
        (self._project / "CHANGES.md").write_text("# Changes\n")

    def run(self, *command: str) -> str:
        try:
            done = subprocess.run(command, cwd=self._project, env=self._environment, capture_output=True, text=True)
        except FileNotFoundError:
            raise AxError("demo_failed", f"the demo needs {command[0]}. Install it.") from None
        if done.returncode:
            raise AxError("demo_failed", f"a step of the demo has failed:\n{done.stdout}{done.stderr}".strip())
        return done.stdout


@contextmanager
def _running_team() -> Iterator[tuple[_Stage, Client]]:
    with ExitStack() as stack:
        stage = _Stage(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ax-demo-"))).resolve())
        for words in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "Open the shop"]):
            stage.run("git", *words)
        stack.callback(ask_broker, stage.home, stop=True)
        stack.callback(stage.run, *ax_command("stop", "--all", "--yes"))
        _narrate("you", "run `ax up`, which starts a lead and a pool of three coders, each on a branch of its own.")
        stage.run(*ax_command("up", "--yes"))
        yield stage, stack.enter_context(Client(stage.home))


def run(words: list[str]) -> int:
    parser = Parser(
        "demo", "[--console]", "ax demo", "ax demo --console", about="It leaves nothing behind.", reports=False
    )
    parser.add_argument("--console", action="store_true", help="then open the console on its team")
    options = parser.read(words)
    if options.console:
        check_terminal()
    console().print(_OPENING)
    with _running_team() as (stage, client):
        client.call(Send("shop/lead", demo_agent.FEATURE, expect_reply=True))
        _follow_mail(client)
        console().print("\nOn main:", stage.run("git", "log", "--format=  %h %s", "--no-merges", "main"), sep="\n")
        if options.console:
            open_console(client)
    console().print(fill_in_names(_CLOSING))
    return DONE


def _follow_mail(client: Client) -> None:
    """Until the lead has answered."""
    deadline, position = time.monotonic() + _PATIENCE_SECONDS, 0
    while time.monotonic() < deadline:
        for entry in client.call(Log(after=position)):
            position = entry["position"]
            _tell(entry)
            if entry["recipient"] == USER and entry.get("outcome") == "done":
                return
            if entry["recipient"] == USER:
                raise AxError("demo_failed", f"the demo's team has not finished: {entry['text']}")
        time.sleep(0.05)
    raise AxError("demo_failed", f"the demo's team has not finished in {_PATIENCE_SECONDS} s.")


def _tell(entry: LogEntry) -> None:
    sender, recipient = (
        name.removeprefix("shop/").replace(USER, "you") for name in (entry["sender"], entry["recipient"])
    )
    work = entry.get("work", {})
    if work.get("landed"):
        _narrate(sender, f"is done. AX has committed {', '.join(work['files'])}, passed the check and landed it.")
    elif work.get("conflicts"):
        _narrate(recipient, f"says done, but {', '.join(work['conflicts'])} conflicts with main. AX sends it back.")
    elif work:
        _narrate(recipient, "says done, but the check fails. AX sends it back with the output.")
    elif sender == "ax":
        _narrate(recipient, "is woken once, with all the answers.")
    else:
        _narrate(sender, f"to {recipient}: {entry['text']}")


def _narrate(name: str, deed: str) -> None:
    console().print(Text.assemble((f"{name:<8}", "bold"), deed))
