"""Set-ups that people have: moved folders, wrapper scripts, other models and an administrator's settings."""

import json
import shlex

import pytest

from tests.rig import advice
from tests.rig.codex import UNLISTED_MODEL
from tests.rig.model import Call, Shell
from tests.rig.terminal import until
from tests.rig.world import INSTALLED

pytestmark = pytest.mark.live

MANAGED = "claude-code/managed-settings.json"
LONG = "".join(f'"{number}"\n' for number in range(2500))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def results_of(agent, tool):
    return [text for name, text in agent.brain.results if name == tool]


def test_a_relaunch_in_a_renamed_folder_has_its_conversation_its_mail_and_its_prompt(world, harness):
    agent = world.launch(harness, "api")
    agent.ask("remember the word heron")
    agent.exit()
    old, agent.workspace = agent.workspace, agent.workspace.rename(world.workspace())
    message = world.send("api", "while you were away")
    prompt = agent.brain.task(Shell("touch made-here"))
    words = agent.opening(prompt)
    words += ["--allowedTools", "Bash"] if harness == "claude" else []
    words += ["--allow-all-tools"] if harness == "copilot" else []
    if harness in ("claude", "codex", "copilot"):
        agent.start(*words)
    else:
        refusal = world.refusal(harness, "-name", "api", cwd=agent.workspace)
        if must_move_back := harness in ("qwen", "pi"):
            agent.workspace = agent.workspace.rename(old)
        command = advice.after(refusal, "move the folder back and run" if must_move_back else "To resume it here")
        agent.pane = world.tmux.open(["sh", "-c", f"{command} {' '.join(words)}"], agent.workspace)
    until((agent.workspace / "made-here").exists, "run of the opening prompt")
    world.reach(message, "acknowledged")
    assert "heron" in agent.conversation()
    assert agent.conversation().count(prompt) == 1


def test_codex_behind_a_wrapper_and_beside_another_server_named_ax(world):
    config = world.home / ".codex/config.toml"
    append(config, '\n[mcp_servers.ax]\nurl = "http://127.0.0.1:9/mcp"\nenabled = false\n')
    world.program("codex", f'#!/bin/sh\nexec {INSTALLED}/bin/codex --sandbox read-only "$@"\n')
    agent = world.launch("codex", "web", "-m", UNLISTED_MODEL)
    agent.ask(LONG)
    assert agent.brain.texts() == [LONG]
    assert "with mcp__agent_exchange__get_message" in agent.conversation()
    agent.exit()

    world.program("codex", f'#!/bin/sh\nexec {INSTALLED}/bin/codex --sandbox workspace-write "$@"\n')
    agent.start("-m", "gpt-6.3-astra", "-c", "tool_output_token_limit=1500").ready().ask(LONG)
    assert agent.brain.texts() == [LONG, LONG]
    assert agent.info()["permission_mode"].startswith("workspaceWrite")
    assert "turn-3-done" in agent.conversation()


@pytest.mark.parametrize("env", [{}, {"RUST_LOG": "off"}], ids=str)
def test_codex_is_never_left_on_a_backend_without_its_settings(world, env):
    append(world.home / ".codex/config.toml", '\n[mcp_servers.other]\nurl = "http://127.0.0.1:9"\ncommand = "x"\n')
    refusal = world.refusal("codex", "-name", "web", env=env)
    assert all(text in refusal for text in ("cannot load its settings", "config.toml", "url is not supported"))
    assert not world.processes("app-server")


def test_codex_runs_in_the_worktree_that_its_refusal_advises(world):
    agent, tree = world.expect("codex", "web"), world.workspace()
    world.make_repository(agent.workspace)
    refusal = world.refusal("codex", "-name", "web", "--worktree", code=2)
    advice.follow(world, advice.quoted(refusal, "git").replace("DIR", str(tree)), agent.workspace)
    agent.start(*advice.quoted(refusal, "-C").replace("DIR", str(tree)).split()).ready()
    assert agent.info()["workspace"] == str(tree)


def test_grok_gets_an_early_dialog_answered_but_none_that_an_administrator_wants(world):
    world.manage(MANAGED, json.dumps({"permissions": {"ask": ["mcp__ax__list_agents"]}}))
    agent = world.expect("grok", "api")
    agent.start(agent.brain.task(Call("send_message", {"target": "user", "text": "early"}), Call("list_agents", {})))
    (waker,) = until(lambda: world.ax_processes("_waker"), "waker")
    waker.suspend()
    agent.shows(agent.dialect.DIALOG)
    (world.home / ".grok/active_sessions.json").write_text("[]")  # as after the leader has dropped the TUI
    waker.resume()
    until(lambda: agent.brain.results, "result of the early call")
    assert "message_id" in results_of(agent, "send_message")[0]
    agent.reach("waiting")
    assert not results_of(agent, "list_agents")

    append(world.home / ".grok/managed_config.toml", '[permission]\nask = ["MCPTool(ax__delivery_status)"]\n')
    agent.approve()
    agent.reach("idle")
    agent.tell(Call("delivery_status", {}))
    agent.reach("waiting")


def test_managed_settings_that_keep_ax_out_are_named(world):
    world.manage(MANAGED, json.dumps({"allowManagedHooksOnly": True}))
    claude = world.expect("claude", "api").start()
    until(lambda: f"/etc/{MANAGED} sets allowManagedHooksOnly" in claude.info().get("note", ""), "reason", 15)

    world.manage(MANAGED, json.dumps({"allowedMcpServers": [{"serverName": "other"}]}))
    grok = world.expect("grok", "web").start()
    until(lambda: "restrict MCP servers" in grok.info().get("note", ""), "reason", 20)
    command = shlex.join(world.managed(advice.quoted(grok.info()["note"], "grok").split()))
    assert "other" in advice.follow(world, command)


def test_opencode_with_its_server_turned_off_is_not_woken_until_it_is_on_again(stage):
    agent = stage["opencode"]
    agent.type("/mcps")
    agent.press_at("toggle", "Space")
    until(lambda: "Turn it on with /mcps" in agent.info().get("note", ""), "reason", 20)
    agent.press_at("Disabled", "Space")
    agent.ready().keys("Escape")
    agent.ask("back on")
