"""What is particular to each harness: its flags, and the person's own settings, keep their effect under AX."""

import json
import re
import time

import pytest

from agent_exchange._harnesses.grok.leader import Leader
from agent_exchange.adapter import _registry
from tests.rig.model import Call, Shell
from tests.rig.terminal import until

pytestmark = pytest.mark.live


def last_request(agent):
    return json.dumps(agent.brain.turns[-1].raw)


def append(path, text):
    path.write_text(path.read_text() + text)


def test_claude_keeps_the_persons_settings_servers_hooks_and_prompt(world):
    agent = world.expect("claude", "api")
    hook = {"type": "command", "command": f"touch {agent.workspace}/hook-ran"}
    settings = {"hooks": {"Stop": [{"hooks": [hook]}]}, "env": {"FROM_SETTINGS": "kept"}}
    server = {"command": world.executable, "args": ["attach", "-name", "theirs"]}
    prompt = agent.brain.task(Shell("echo $FROM_SETTINGS"))
    servers = json.dumps({"mcpServers": {"theirs": server}})
    agent.start(prompt, "--allowedTools", "Bash", "--settings", json.dumps(settings), "--mcp-config", servers).ready()
    until((agent.workspace / "hook-ran").exists, "run of the person's hook")
    assert agent.brain.results == [("Bash", "kept")]
    until(lambda: world.info("theirs").get("ready"), "start of the person's server")
    agent.ask("still there?")

    # In its shell, `ax` is the agent.
    assert "only the person" in agent.call(Shell("ax policy api refuse"))
    agent.call(Shell("ax send user 'from my shell'"))
    assert world.call("log", search="shell")[0]["sender"] == "api"


def test_claude_returning_to_its_conversation_gets_its_mail(world):
    agent = world.launch("claude", "api")
    agent.ask("remember the word heron")
    conversation = agent.conversation_id()
    agent.type("/clear")
    agent.shows("ax rebind api")
    message = world.send("api", "welcome back")
    agent.type(f"/resume {conversation}")
    agent.read_once(message)
    assert "heron" in agent.conversation()


def test_claude_never_runs_a_wake_that_was_withdrawn(world):
    agent = world.launch("claude", "api")
    gate = agent.occupy()
    world.reach(message := world.send("api", "drop the table"), "offered")
    world.ax("resolve", message, "abandon")
    gate.open()
    agent.shows("withdrawn")
    agent.ask("the next one")
    assert "drop the table" not in agent.conversation()


def test_claude_that_holds_inbound_mail_is_explained(world):
    (world.home / ".claude/settings.json").write_text('{"crossSessionInbound": "refuse"}')
    world.launch("claude", "api")
    world.reach(message := world.send("api", "never shown"), "offered")
    assert "crossSessionInbound" in world.track(message)["reason"]
    doctor = world.run("doctor")
    assert (doctor.returncode, "crossSessionInbound" in doctor.stdout) == (1, True)


def test_claude_without_channels_leaves_a_channel_wake_unconfirmed(world):
    agent = world.launch("claude", "api", env={"AX_CLAUDE_WAKE": "channel"})
    world.reach(message := world.send("api", "into the void"), "offered")
    assert "Channel" in world.track(message)["reason"]
    agent.call(Call("get_message", {}))
    assert (agent.brain.texts(), agent.brain.wakes) == (["into the void"], [])


def test_codex_flags_reach_the_model_and_survive_a_resume(world):
    agent, extra = world.expect("codex", "web"), world.workspace()
    (world.home / ".codex/careful.config.toml").write_text('developer_instructions = "from-the-profile"\n')
    flags = ["-p", "careful", "-c", "model_reasoning_effort=high", "--add-dir", str(extra), "-a", "never"]
    agent.start(*flags, "-s", "workspace-write", "--no-daemon", "--no-alt-screen").ready().ask("with flags")
    assert all(text in last_request(agent) for text in ("from-the-profile", '"effort": "high"', str(extra)))
    assert agent.info()["permission_mode"] == "workspaceWrite, approval never"
    agent.exit()

    agent.start("-s", "read-only").ready().ask("in a tighter sandbox")
    assert agent.info()["permission_mode"].startswith("readOnly")
    assert "with flags" in agent.conversation()
    agent.exit()

    agent.start("fork", agent.conversation_id(), "--yolo").reach("detached")
    world.ax("rebind", "web")
    agent.ask("in a fork")
    assert agent.info()["permission_mode"] == "dangerFullAccess, approval never"


def test_codex_returning_to_its_thread_gets_its_mail(world):
    agent = world.launch("codex", "web")
    agent.ask("remember the word heron")
    agent.type("/new")
    agent.reach("detached")
    message = world.send("web", "welcome back")
    agent.type(f"/resume {agent.conversation_id()}")
    agent.read_once(message)
    assert "heron" in agent.conversation()


def test_every_flag_that_takes_a_value_is_known_to_its_adapter(world, harness):
    """Otherwise its value could be taken for a subcommand, or for one of AX's own flags."""
    adapter = _registry.load(_registry.installed()[harness])
    text = world.ax(harness, "--help") + world.run(harness, "--help").stderr
    pattern = r"^ +(?:-\w, )?(--[\w-]+) (?:<|.*\[(?:string|number|array)\])"
    valued = set(re.findall(pattern, text, re.MULTILINE))
    assert len(valued) > 3
    assert valued - {*adapter.valued, *adapter.optional, *adapter.passthrough, "--name"} == set()


def test_grok_stores_no_grant_and_leaves_an_ask_rule_to_the_person(world):
    append(world.home / ".grok/config.toml", '\n[permission]\nask = ["MCPTool(ax__send_message)"]\n')
    agent = world.launch("grok", "api")
    agent.ask("approved by AX, once")
    agent.call(Call("send_message", {"target": "user", "text": "approved by the person"}), approving=True)
    assert agent.info()["permission_mode"] == "default"
    assert not [path for path in (world.home / ".grok").rglob("permission*") if "ax__" in path.read_text()]


def test_grok_gets_its_tools_back_when_the_session_is_loaded_again(world):
    agent = world.launch("grok", "api")
    agent.ask("before")
    (bridge,) = world.ax_processes("_bridge")
    leader = Leader(next(world.state.glob("launches/*/leader.sock")))
    params = {"sessionId": agent.conversation_id(), "cwd": str(agent.workspace), "mcpServers": []}
    leader.send({"id": 1, "method": "session/load", "params": params})
    until(lambda: bridge not in world.ax_processes("_bridge"), "end of the first bridge", 20)
    leader.close()
    until(lambda: world.ax_processes("_bridge"), "new bridge", 20)
    agent.ask("after")


def test_opencode_keeps_the_agent_model_and_plugins_that_the_person_chose(world):
    agent = world.expect("opencode", "web")
    (folder := world.root / "my settings").mkdir()
    (folder / "mine.js").write_text(
        'import fs from "node:fs"; export default {id: "mine", async tui() { fs.writeFileSync("plugin-ran", "") }}'
    )
    (folder / "tui.json").write_text('\ufeff{\r\n// mine\r\n"plugin": ["./mine.js"],}')
    theirs = {"permission": {"ax_list_agents": "deny", "bash": "allow"}, "instructions": ["mine.md"]}
    (agent.workspace / "mine.md").write_text("from-the-persons-settings")
    env = {"OPENCODE_TUI_CONFIG": str(folder / "tui.json"), "OPENCODE_CONFIG_CONTENT": json.dumps(theirs)}
    agent.start("-m", "rig/two", env=env).ready()
    agent.keys("Tab")
    agent.shows("Plan")
    agent.ask("stay in Plan")
    request = agent.brain.turns[-1].raw
    assert (request["model"], "Plan mode" in agent.conversation()) == ("two", True)
    assert "from-the-persons-settings" in agent.conversation()
    assert (agent.workspace / "plugin-ran").exists()
    offered = {tool["function"]["name"] for tool in request["tools"]}
    assert ("ax_reply" in offered, "ax_list_agents" in offered) == (True, False)

    agent.keys("Tab")
    agent.shows("Build ·")
    nested = agent.brain.task()
    before = len(agent.brain.turns)
    agent.tell(Shell(f"opencode run {nested} < /dev/null"))
    until(lambda: agent.brain.turns[-1].last.tool == "bash", "end of the nested OpenCode", 120)
    inner = [turn for turn in agent.brain.turns[before:] if "stay in Plan" not in json.dumps(turn.raw)]
    assert inner
    assert not [tool for turn in inner for tool in turn.raw["tools"] if tool["function"]["name"].startswith("ax_")]
    agent.ask("the name is still here")


def test_opencode_loses_no_key_while_ax_opens_its_session(world):
    agent = world.expect("opencode", "web").start()
    agent.dialect.settle(world.tmux, agent.pane)
    for key in (typed := "the-quick-brown-fox-jumps-over-the-lazy-dog"):
        agent.keys("-l", "--", key)
        time.sleep(0.1)
    agent.ready().shows(typed, timeout=10)


def test_opencode_is_not_woken_while_an_undo_is_pending(world):
    agent = world.launch("opencode", "web")
    agent.ask("to be undone")
    agent.type("/undo")
    agent.shows("/redo")
    message = world.send("web", "after the redo")
    until(lambda: "/undo" in world.track(message).get("reason", ""), "deferral")
    agent.clear_draft()
    agent.keys("C-x", "r")
    agent.read_once(message)
