"""A request ends with the truth. On each real harness, the script does what a real model was seen to do.

A harness's rig module has `in_background(command)`, the action that starts a command which outlives the turn,
unless the harness has no such thing.
"""

import json

import pytest

from tests.rig.cast import answer, reminded_of
from tests.rig.mcp_client import McpClient
from tests.rig.model import Call
from tests.rig.terminal import until

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("outcomes")]


def is_notice(letter):
    return letter["sender"] == "ax"


def ending(asker):
    return asker.communicate(timeout=60)[0].decode().strip(), asker.returncode


def test_a_refusal_fails_the_command(cast):
    def scene(actor):
        actor.brain.habit = lambda letter: [answer(letter["message_id"], "I cannot do this", "failed")]
        assert ending(actor.world.start("ask", actor.name, "deploy it")) == ("I cannot do this", 1)

    cast.play(scene)


def test_on_it_is_no_answer_and_a_reminder_costs_no_fetch(cast):
    def scene(actor):
        def habit(letter):
            request = reminded_of(letter)
            return [answer(request, "All pass") if request else answer(letter["message_id"], "On it", "working")]

        actor.brain.habit = habit
        request = actor.ask()
        assert actor.hear_answer(request) == "All pass"
        reminder = next(letter["message_id"] for letter in reversed(actor.brain.letters) if reminded_of(letter))
        actor.world.reach(reminder, "acknowledged")
        calls = [item.text for item in actor.brain.turns[-1].items if item.kind == "call"]
        assert not any(reminder in call for call in calls)
        assert actor.brain.wakes.count(reminder) == 1

    cast.play(scene)


def test_a_question_keeps_the_request_open_for_its_answer(cast):
    def scene(actor):
        requests = []

        def habit(letter):
            if "in_reply_to" in letter:
                return [answer(letter["message_id"], f"Tested {letter['text']}")]
            requests.append(letter["message_id"])
            return [answer(letter["message_id"], "Which branch?", "question")]

        actor.brain.habit = habit
        done = actor.world.run("ask", actor.name, "run the tests", "--json")
        question = json.loads(done.stdout)
        assert (question["text"], done.returncode) == ("Which branch?", 4)
        actor.world.ax("reply", question["reply_id"], "main")
        assert actor.world.ax("wait", requests[0], "--timeout", "60") == "Tested main\n"
        assert len(requests) == 1

    cast.play(scene)


def test_done_to_a_correction_ends_the_first_request(cast):
    def scene(actor):
        def habit(letter):
            if "in_reply_to" in letter:
                return [answer(letter["message_id"], "Done")]
            return [] if is_notice(letter) else [answer(letter["message_id"], "I will use tabs", "info")]

        actor.brain.habit = habit
        request, plan = actor.ask(), actor.hear()
        actor.asker.call("reply", message_id=plan["message_id"], text="No, use spaces", outcome="info")
        assert actor.hear()["text"] == "Done"
        assert actor.world.ax("wait", request, "--timeout", "10") == "Done\n"
        assert actor.world.call("pending", name=actor.name) == []

    cast.play(scene)


def test_a_lead_sees_the_answers_of_a_gather_in_which_a_peer_is_offline(cast):
    def scene(actor):
        McpClient.ready(actor.world, absent := f"{actor.name}-absent").close()
        until(lambda: actor.world.info(absent)["state"] == "offline", "exit of the peer")
        actor.brain.habit = lambda letter: []
        tasks = {f"{actor.name}-worker": "write the parser", absent: "write the printer"}
        actor.agent.tell(*(Call("send_message", {"target": to, "text": tasks[to], "gather": True}) for to in tasks))
        actor.worker.call("reply", message_id=actor.hear(actor.worker)["message_id"], text="The parser is written")
        until(lambda: "The parser is written" in actor.agent.conversation(), "answer in the lead's conversation")
        assert f"{absent} is offline" in actor.agent.conversation()
        for waiting in actor.world.call("log", agent=absent):
            actor.world.ax("cancel", waiting["message_id"])

    cast.play(scene)


@pytest.mark.parametrize("says_so", [True, False], ids=["working", "silent"])
def test_tests_in_the_background_are_waited_for(cast, says_so):
    def scene(actor):
        (script := actor.agent.workspace / f"tests-{says_so}.sh").write_text(
            f"until [ -e {says_so}.ended ]; do sleep 0.2; done\n"
        )
        end = script.with_name(f"{says_so}.ended")

        def habit(letter):
            if reminded_of(letter):
                return [answer(reminded_of(letter), "All pass" if end.exists() else "no result yet")]
            start = actor.agent.dialect.in_background(f"sh {script.name}")
            return [start, answer(letter["message_id"], "Running", "working")] if says_so else [start]

        def is_in_background():
            if actor.agent.info()["state"] == "waiting":
                actor.agent.approve()
                until(lambda: actor.agent.info()["state"] != "waiting", "end of the dialog")
            return "background" in actor.world.track(request).get("reason", "")

        actor.brain.habit = habit
        request = actor.ask()
        until(is_in_background, "work in the background")
        actor.is_left_alone()
        assert "reminded" not in actor.world.events(request)
        end.touch()
        assert actor.hear_answer(request) == "All pass"
        actor.agent.reach("idle")

    cast.play(scene, [actor for actor in cast.actors if hasattr(actor.agent.dialect, "in_background")])
