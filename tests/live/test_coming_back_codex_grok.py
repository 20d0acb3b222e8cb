"""What is particular to Codex and Grok in dialogs, subagents, tokens, limits, hooks and the project's rules."""

import json
import time

import pytest

from tests.live.test_coming_back import REASON, fair_totals
from tests.rig import codex, grok
from tests.rig.model import Call, Response, Shell, Write
from tests.rig.processes import kill_together
from tests.rig.terminal import until

pytestmark = pytest.mark.live

SPAWN = Call("spawn_agent", {"harness": "nothing", "name": "helper"})
both = pytest.mark.parametrize("harness", ["codex", "grok"])


def dialog_of(agent, tool):
    return until(
        lambda: tool in (dialog := agent.info().get("dialog", {})).get("tool", "") and dialog, f"{tool} dialog"
    )


def restart_waker(agent):
    kill_together(old := agent.world.ax_processes("_waker"))
    until(lambda: set(agent.world.ax_processes("_waker")) - set(old) and agent.info()["ready"], "a new waker")


def has_been_billed(agent):
    model = agent.world.models[agent.harness]
    until(lambda: agent.info().get("tokens") in fair_totals(model.bills, model.other_bills), "billed tokens", 10)


@both
def test_an_edit_and_a_tool_call_are_shown_and_answered_and_nothing_is_counted_twice(world, harness):
    agent, path = world.launch(harness, "api"), world.root / "outside.txt"
    agent.tell(Write(str(path), "the new text"))
    dialog = dialog_of(agent, {"codex": "apply_patch", "grok": "write"}[harness])
    assert (str(path) in dialog["detail"], "the new text" in dialog["detail"]) == (True, True)
    world.ax("approve", dialog["id"])
    agent.rest()
    assert path.read_text().strip() == "the new text"
    has_been_billed(agent)

    restart_waker(agent)
    agent.tell(SPAWN)
    dialog = dialog_of(agent, "ax__spawn_agent")
    assert json.loads(dialog["detail"]) == SPAWN.arguments
    world.ax("deny", dialog["id"], REASON)
    agent.rest()
    assert REASON in agent.conversation()
    has_been_billed(agent)

    agent.exit()
    agent.start().ready().ask("after a resume")
    has_been_billed(agent)


@both
def test_a_subagent_that_outlives_the_turn_is_shown_and_counted(world, harness, monkeypatch):
    agent, model = world.launch(harness, "api"), world.models[harness]
    as_subagent = grok.as_subagent

    def after_the_parents_turn(turn):
        """At the end of a turn Grok's TUI cancels every dialog, even a subagent's."""
        if action := as_subagent(turn):
            until(lambda: "Worked for" in agent.screen() or agent.was_dropped(), "end of the turn on screen")
        return action

    monkeypatch.setattr(grok, "as_subagent", after_the_parents_turn)
    agent.tell(agent.dialect.delegate_in_background(SPAWN))
    if harness == "grok":
        world.ax("approve", dialog_of(agent, "spawn_subagent")["id"])
    until(lambda: agent.brain.turns_ended, "end of the parent's turn")
    assert not dialog_of(agent, "ax__spawn_agent")["answerable"]
    agent.approve("nothing")
    agent.reach("idle")
    has_been_billed(agent)
    assert agent.info()["tokens"]["output"] > sum(bill.output for bill in model.bills)


def test_groks_question_and_plan_wait_for_the_person(world):
    agent, options = world.launch("grok", "api"), [{"label": name, "description": name} for name in ("tabs", "spaces")]
    agent.tell(grok.Native("ask_user_question", {"questions": [{"question": "Indent?", "options": options}]}))
    dialog = dialog_of(agent, "ask_user_question")
    assert (dialog["detail"], dialog["answerable"]) == ("Indent? (tabs / spaces)", False)
    assert agent.info()["state"] == "waiting"
    world.refusal("approve", dialog["id"])
    agent.approve("Indent?")
    agent.reach("idle")
    agent.tell(grok.Native("enter_plan_mode", {}), grok.Native("exit_plan_mode", {}))
    assert not dialog_of(agent, "exit_plan_mode")["answerable"]


def test_codex_is_tried_again_when_its_usage_limit_ends(world, monkeypatch):
    agent, respond, ends = world.launch("codex", "api"), codex.respond, int(time.time()) + 4
    window = {"used-percent": "100", "window-minutes": "300", "reset-at": str(ends)}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    limit = Response(b'{"error": {"type": "usage_limit_reached"}}', status=429, headers=headers)
    monkeypatch.setattr(codex, "respond", lambda *request: limit if time.time() < ends else respond(*request))
    world.configure("[limits]\nretry_seconds = 600\n")
    done = world.run("ask", "api", "are you there?", "--timeout", "30")
    assert (done.stdout, "plan's usage limit" in done.stderr) == ("api read: are you there?\n", True)
    assert "not built-in ones of like name" in json.dumps(agent.brain.turns[-1].raw)


@both
def test_a_hook_that_blocks_the_wake_ends_the_request(world, harness):
    hook = world.program("block", "#!/bin/sh\necho 'not today' >&2\nexit 2\n")
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": str(hook)}]}]}}
    file = world.home / {"codex": ".codex/hooks.json", "grok": ".grok/hooks/block.json"}[harness]
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(hooks))
    agent = world.launch(harness, "api", *["--dangerously-bypass-hook-trust"] * (harness == "codex"))
    assert "hooks denies the turn" in world.refusal("ask", "api", "are you there?", "--timeout", "15")
    assert agent.brain.turns == []


def test_grok_has_the_projects_rules_after_its_session_was_loaded_again_before_any_turn(world):
    agent = world.expect("grok", "api")
    (agent.workspace / "AGENTS.md").write_text("the-rules-of-the-project")
    agent.start().ready()
    assert world.models["grok"].other_bills == []
    kill_together(world.processes("--relay-on-demand"))
    agent.shows("Session restored")
    agent.ready().ask("what are the rules?")
    agent.ask("and now?")  # Grok may write the files that show the loss only with its first turn
    assert "the-rules-of-the-project" in agent.conversation()


@pytest.mark.parametrize("in_config", [True, False], ids=["config", "flag"])
def test_codex_keeps_the_persons_permission_profile_in_every_thread(world, in_config):
    (secret := world.root / "secret").write_text("heron")
    config, default = world.home / ".codex/config.toml", 'default_permissions="mine"'
    profile = f'[permissions.mine]\nextends = ":workspace"\nfilesystem = {{"{secret}" = "deny"}}\n'
    config.write_text(settings := f"{config.read_text()}\n{profile}")
    assert "in its config.toml too" in world.refusal("codex", "-name", "api", "-c", default, code=2)
    config.write_text("\n".join([default if in_config else 'default_permissions=":workspace"', settings]))
    agent, probe = world.expect("codex", "api"), Shell(f"cat {secret}; touch made && echo did write")

    def is_confined(printed):
        return "heron" not in printed and "did write" in printed

    agent.start("-a", "never", *([] if in_config else ["-c", default]), agent.brain.task(probe)).ready()
    assert is_confined(until(lambda: agent.brain.results, "the opening prompt's command")[0][1])
    agent.rest()
    agent.type(agent.dialect.NEW)
    agent.reach("detached")
    assert is_confined(agent.call(probe))
    world.ax("stop", "api")
    agent.pane = world.tmux.open([world.executable, "resume", "api"], "/")
    assert is_confined(agent.ready().call(probe))
