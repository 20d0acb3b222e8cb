"""What was stored with a release, runs under one or was written against one goes on working."""

import json
import re
import subprocess

import pytest

from agent_exchange._system.release import VERSION
from tests.rig.mcp_client import McpClient
from tests.rig.model import Call
from tests.rig.terminal import until
from tests.rig.world import MAIN


def upgrade(box, installed):
    assert box.json("version")["version"] != VERSION
    installed.reinstall()
    box.ax("agents")
    assert box.json("broker", "status")["version"] == VERSION


def facts(records):
    """All but the wording of reasons."""
    return [{key: value for key, value in one.items() if key not in ("reason", "note")} for one in records]


def everything(box):
    log = [json.loads(line) for line in box.ax("log", "--all", "--json").splitlines()]
    return facts(log) + facts(box.json("agents")) + facts(box.call("log", search="caf"))


def fill(box):
    """Mail of every status that lasts, for agents of every kind. Returns the id of one that is still to be read."""
    web, editor = McpClient.ready(box, "web"), McpClient.ready(box, "editor", woken=False)
    editor.send("web", "Review the café's locking 🦊")
    web.call("reply", message_id=web.wake()["message_id"], text="Line one\r\nline 'two'")
    editor.call("get_message")
    box.reach(box.ax("send", "web", "Taken, and unread", "--from", "ci").strip(), "accepted")
    box.ax("resolve", box.send("editor", "Withdrawn"), "abandon")
    box.reach(box.send("editor", "Too late", ttl_seconds=0.1), "expired")
    web.send("user", "For the person")
    box.ax("attach", "-name", "gone")
    box.send("gone", "For a name that is forgotten")
    box.ax("forget", "gone")
    box.ax("policy", "editor", "hold")
    web.close(), editor.close()
    until(lambda: {agent["state"] for agent in box.json("agents")} == {"offline"}, "end of the agents")
    return box.send("web", "Still waiting", client_message_id="kept")


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_a_mailbox_that_it_wrote_opens_whole(box, installed, ending):
    waiting = fill(box)
    before = everything(box)
    box.stop_broker() if ending == "stopped" else box.kill_broker()
    upgrade(box, installed)
    after = everything(box)
    assert [{key: new.get(key) for key in old} for old, new in zip(before, after, strict=True)] == before
    assert box.sql("PRAGMA foreign_key_check") == []
    assert box.sql("PRAGMA integrity_check") == [("ok",)]
    assert box.send("web", "Still waiting", client_message_id="kept") == waiting
    assert McpClient.attach(box, "web").wake()["message_id"] == waiting


def test_a_backup_of_its_mailbox_is_restored(box, installed):
    fill(box)
    before = [entry["text"] for entry in box.call("log")]
    box.stop_broker()
    (box.state / "mailbox.db").rename(box.root / "old.db")
    installed.reinstall()
    box.ax("restore", "old.db")
    assert [entry["text"] for entry in box.call("log")] == before


def test_its_bridge_is_woken_by_a_new_broker_at_any_backlog(box, installed):
    web = McpClient.ready(box, "web")
    box.send("web", "proves the Channel")
    web.call("ack_message", message_id=web.wake()["message_id"])
    for number in range(200):
        last = box.send("web", f"unread {number}")
        web.wake()
    box.reach(last, "accepted")
    upgrade(box, installed)
    asker = box.start("ask", "web", "still there?")
    web.call("reply", message_id=web.wake()["message_id"], text="yes")
    assert asker.communicate(timeout=30)[0] == b"yes\n"


def test_its_python_examples_run_unchanged(box, installed, release):
    installed.reinstall()
    server, client = re.findall(r"```python\n(.*?)```", (release / "docs/python-api.md").read_text(), re.DOTALL)
    python = [installed.scripts / "python", "-c"]
    serving = subprocess.Popen([*python, server], env=box.env)
    until(lambda: box.info("shout").get("ready"), "start of the example")
    printed = subprocess.run([*python, client], env=box.env, check=True, capture_output=True, text=True)
    assert (printed.stdout.splitlines(), serving.wait(30)) == (re.findall(r"  # (.*)", client), 0)


def test_its_public_names_and_tool_arguments_are_all_still_there(box, installed):
    listing = (
        "import agent_exchange as ax, agent_exchange.adapter as adapter\n"
        "from agent_exchange._bridge.guidance import TOOLS\n"
        "from agent_exchange._cli.catalog import COMMANDS\n"
        "owned = [(name, getattr(module, name)) for module in (ax, adapter) for name in module.__all__]\n"
        "print(*(f'{name}.{member}' for name, value in owned for member in ['', *dir(value)] if member[:1] != '_'))\n"
        "print(*(f\"{t['name']}({name})\" for t in TOOLS for name in t['inputSchema']['properties']), *COMMANDS)\n"
    )

    def names():
        return set(subprocess.check_output([installed.scripts / "python", "-c", listing], text=True).split())

    released = names()
    installed.reinstall()
    assert (len(released) > 100, released - names()) == (True, set())


@pytest.mark.live
def test_its_sessions_carry_on_under_a_new_broker(world, installed):
    started = [world.expect(harness, harness).start() for harness in MAIN]
    claude, codex, *_ = agents = [agent.ready() for agent in started]
    old = world.ax_processes("_bridge", "_waker")
    gate = codex.occupy()
    world.reach(outstanding := world.send("codex", "sent before the upgrade"), "accepted")

    upgrade(world, installed)
    gate.open()
    codex.read_once(outstanding)
    for asker, answerer in zip(agents, agents[1:] + agents[:1], strict=True):
        asker.tell(Call("send_message", {"target": answerer.name, "text": f"from {asker.name}"}))
        until(lambda a=asker, b=answerer: f"{b.name} read: from {a.name}" in a.brain.texts(), "reply")
        asker.read_once(asker.brain.letters[-1]["message_id"])
    assert all(process.is_running() for process in old)

    # These run new code on what the old launch left: a hook, and wakers that the broker restarts.
    claude.type("/clear")
    claude.shows("ax rebind claude")
    for waker in world.ax_processes("_waker"):
        waker.kill()
    for agent in agents[1:]:
        agent.ask("through a new waker")
