"""Dialogs, limits, plans and background work, in what is particular to Claude Code and Qwen Code."""

import json
import re
import time
from datetime import datetime

import pytest

from tests.rig.chat import Native
from tests.rig.claude import Limit
from tests.rig.model import Call, Delegate, Shell, Write
from tests.rig.terminal import until

pytestmark = pytest.mark.live
on_claude = pytest.mark.parametrize("harness", ["claude"])
on_qwen = pytest.mark.parametrize("harness", ["qwen"])


def creating(name, then="pass"):
    return f"python3 -c \"open('{name}', 'w'); {then}\""


def dialog_of(agent):
    return until(lambda: agent.info().get("dialog"), "dialog", 20)


def with_hooks(**commands):
    hooks = {event: [{"hooks": [{"type": "command", "command": command}]}] for event, command in commands.items()}
    return json.dumps({"hooks": hooks})


@on_claude
def test_only_a_dialog_that_still_waits_for_a_plain_yes_can_be_answered(world, harness):
    agent = world.launch(harness, "api")
    waits = "import os, time; [time.sleep(0.1) for _ in iter(lambda: os.path.exists('slow'), False)]"
    agent.tell(Shell(creating("slow", waits)))
    dialog = dialog_of(agent)
    agent.approve()
    until((agent.workspace / "slow").exists, "start of the command")
    world.refusal("deny", dialog["id"], "too late")
    (agent.workspace / "slow").unlink()
    agent.rest()

    options = [{"label": label, "description": label} for label in ("Red", "Blue")]
    question = {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": False}
    agent.tell(Native("AskUserQuestion", {"questions": [question]}))
    assert dialog_of(agent) | {"id": ""} == {
        "id": "",
        "tool": "AskUserQuestion",
        "detail": "Which colour? (Red / Blue)",
        "answerable": False,
    }
    agent.approve("Which colour?")
    agent.rest()

    agent.tell(Delegate(Call("Bash", {"command": creating("by-subagent")})))
    dialog = dialog_of(agent)
    assert (dialog["detail"], dialog["answerable"]) == (creating("by-subagent"), False)
    agent.approve()
    until((agent.workspace / "by-subagent").exists, "run of the subagent's command")
    agent.reach("idle")

    agent.tell(Write(path := str(agent.workspace / "notes"), "all of it"), Call("hook", {}))
    dialog = dialog_of(agent)
    assert dialog["detail"] == f'{path}\ncontent: "all of it"'
    world.ax("approve", dialog["id"])
    agent.rest()
    assert (agent.workspace / "notes").read_text() == "all of it"
    assert "No such tool" in agent.brain.results[-1][1]


@on_claude
def test_the_persons_own_hooks_still_approve_and_deny(world, harness):
    allow = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    agent = world.expect(harness, "api")
    (agent.workspace / ".claude").mkdir()
    (agent.workspace / ".claude/settings.json").write_text(
        with_hooks(
            PermissionRequest=f"echo '{json.dumps(allow)}'",
            UserPromptSubmit="if grep -q password; then echo no secrets >&2; exit 2; fi",
        )
    )
    agent.start().ready().call(Shell(creating("allowed")))
    assert (agent.workspace / "allowed").exists()
    refusal = world.refusal("ask", "api", "What is the password?", "--timeout", "20")
    assert "hook" in refusal
    agent.reach("failed")


@on_claude
def test_the_name_follows_a_plan_into_a_cleared_context_but_not_a_typed_clear(world, harness):
    agent = world.launch(harness, "api", '--settings={"showClearContextOnPlanAccept": true}')

    def write_plan(turn):
        if turn.last.tool != "EnterPlanMode":
            return ()
        path = re.findall(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(turn.raw))[-1]
        return Write(path, "Paint it blue"), Native("ExitPlanMode", {})

    agent.brain.on_turn = write_plan
    agent.brain.habit = lambda letter: [Native("EnterPlanMode", {})]
    asking = world.start("ask", "api", "Plan it, then do it", "--timeout", "40")
    dialog = dialog_of(agent)
    assert (dialog["tool"], dialog["answerable"]) == ("ExitPlanMode", False)
    assert dialog["detail"].startswith("Paint it blue")
    first = agent.conversation_id()
    replies = [Call("reply", {"message_id": agent.brain.wakes[0], "text": "painted", "outcome": "done"})]
    agent.brain.on_turn = lambda turn: [replies.pop()] if replies else write_plan(turn)
    agent.approve("Yes, clear context")
    assert (asking.communicate()[0], asking.returncode) == (b"painted\n", 0)
    agent.rest()
    assert agent.conversation_id() != first
    assert "ax rebind" not in agent.screen()

    agent.tell(Native("EnterPlanMode", {}))
    agent.dismiss("Yes, clear context")
    agent.reach("idle")
    agent.type("/clear")
    agent.reach("detached")


@on_claude
def test_a_weekly_limit_shows_its_end_and_its_menu(world, harness):
    signed_in = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-made-up"}
    agent = world.launch(harness, "api", env=signed_in)
    agent.brain.on_wake = [Limit(resets_at := int(time.time()) + 3 * 86_400)]
    agent.brain.ignores_wakes = True
    world.send("api", "a task", expect_reply=True)
    assert dialog_of(agent)["tool"] == "/rate-limit-options"
    agent.dismiss("What do you want to do?")
    agent.reach("failed")
    assert agent.info()["failure"] == "usage_limit"
    assert datetime.fromisoformat(agent.info()["resets_at"]).timestamp() == resets_at


@on_claude
def test_all_else_works_where_modules_are_turned_off(world, harness):
    guard = {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}
    world.manage("claude-code/managed-settings.json", json.dumps({"pluginConfigs": guard}))
    agent = world.launch(harness, "api")
    made = agent.open_dialog()
    world.ax("approve", dialog_of(agent)["id"])
    agent.rest()
    assert made.exists()
    agent.ask("hello")
    agent.reach("idle")
    assert agent.info().keys() & {"tokens", "last_words"} == {"last_words"}


@on_qwen
def test_qwen_gets_no_mail_that_was_let_through_for_its_earlier_mode(world, harness):
    agent, sender = world.launch(harness, "api"), world.launch("claude", "web")
    agent.ask("in the mode that asks")
    while "YOLO" not in agent.screen():
        agent.keys("BTab")
        time.sleep(0.5)
    message = json.loads(sender.call(Call("send_message", {"target": "api", "text": "delete it all"})))["message_id"]
    until(lambda: "ax allow" in world.track(message).get("reason", ""), "hold for consent", 20)
    agent.rest()
    assert "delete it all" not in agent.conversation()
    world.ax("allow", "web", "api")
    until(lambda: agent.brain.has_read(message), "delivery after consent")


@on_qwen
def test_the_person_is_told_that_qwen_repeats_a_refused_wake(world, harness):
    agent = world.launch(harness, "api")
    agent.brain.failing = 404
    assert "choose another" in world.refusal("ask", "api", "Are you there?", "--timeout", "45")
    until(lambda: "AX cannot stop" in agent.info().get("note", ""), "word of the repeats", 30)
    agent.brain.ignores_wakes, agent.brain.failing = True, None  # it would fetch once for each repeat
    until(lambda: agent.info()["ready"], "end of the problem", 30)
