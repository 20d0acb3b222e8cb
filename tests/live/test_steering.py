"""On each real harness: urgent mail, cancelling, interrupting and suspending."""

import json
import shlex
import time

import pytest

from tests.rig.brain import Gate
from tests.rig.cast import answer
from tests.rig.model import Call, Shell
from tests.rig.processes import suspend_job
from tests.rig.terminal import until

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("steering")]


def steps_begun(actor, mark):
    return sum(item.kind == "call" and mark in item.text for item in actor.brain.turns[-1].items)


def interruptible(cast):
    """Qwen Code has no way to be interrupted."""
    return [actor for actor in cast.actors if actor.name != "qwen"]


def has_seen(actor, message):
    return message in actor.brain.wakes


def test_urgent_mail_joins_a_running_turn_ahead_of_waiting_mail(cast):
    def scene(actor):
        actor.agent.tell(*(Shell(f"sleep 1; echo step-{number}") for number in range(8)))
        until(lambda: actor.brain.turns and steps_begun(actor, "step-"), "first step")
        waiting = [actor.world.send(actor.name, f"ordinary {number}") for number in range(3)]
        urgent = actor.world.send(actor.name, "STOP, the plan has changed", urgent=True)
        sent_at_step = steps_begun(actor, "step-")
        until(lambda: has_seen(actor, urgent), "urgent wake")
        assert steps_begun(actor, "step-") <= min(sent_at_step + 3, 7)
        for message in (urgent, *waiting):
            actor.world.reach(message, "acknowledged")
        actor.stays_quiet()
        assert [actor.brain.wakes.count(message) for message in (urgent, *waiting)] == [1] * 4
        assert actor.brain.wakes.index(urgent) < actor.brain.wakes.index(waiting[1])

    cast.play(scene)


def test_urgent_mail_closes_no_dialog_and_an_interrupt_does(cast):
    def scene(actor):
        made = actor.agent.open_dialog()
        actor.agent.reach("waiting")
        urgent = actor.world.send(actor.name, "under the dialog", urgent=True)
        time.sleep(2)  # for the dialog to close, if it were going to
        assert (actor.agent.dialect.DIALOG in actor.agent.screen(), actor.agent.info()["state"]) == (True, "waiting")
        if actor in interruptible(cast):
            assert actor.world.json("interrupt", actor.name)["result"] == "done"
        else:
            assert "do that in its terminal" in actor.world.refusal("interrupt", actor.name)
            actor.agent.interrupt()
        actor.agent.read_once(urgent)
        assert not made.exists()

    cast.play(scene)
    assert cast.alerts("waiting")


def test_an_interrupt_puts_the_persons_text_first_and_loses_no_mail(cast):
    def scene(actor):
        gate = Gate()
        actor.brain.habit = lambda letter: [gate] if letter.get("expects_reply") else []
        request = actor.ask()
        assert gate.reached.wait(60)
        waiting = [actor.world.send(actor.name, f"waiting {number}") for number in range(2)]
        actor.agent.holds(waiting[0])
        done = actor.world.json("interrupt", actor.name, "do this instead")
        assert done["result"] == "done"
        assert "the person interrupted" in actor.hear()["text"]
        actor.agent.read_once(done["message_id"], *waiting)
        actor.has_ended(request, reminders=[0])
        gate.open()
        assert actor.world.json("interrupt", actor.name)["result"] == "needless"

    cast.play(scene, interruptible(cast))


def test_an_interrupt_ends_a_running_command_wherever_the_harness_can(cast):
    def scene(actor):
        began, ended = actor.agent.workspace / "began", actor.agent.workspace / "ended"
        actor.agent.tell(Shell("python3 -c \"import time; open('began', 'w'); time.sleep(8); open('ended', 'w')\""))
        actor.agent.approve()
        until(began.exists, "start of the command")
        done = actor.world.json("interrupt", actor.name, "do this instead")
        assert done["result"] == ("delayed" if actor.name == "claude" else "done")
        actor.agent.read_once(done["message_id"])
        until(lambda: not actor.world.processes("time.sleep(8)"), "end of all the commands")
        assert ended.exists() == (actor.name == "claude")

    cast.play(scene, interruptible(cast))


def test_a_cancelled_request_reaches_its_reader_at_work(cast):
    def scene(actor):
        work = [Shell(f"sleep 1; echo part-{number}") for number in range(8)]
        actor.brain.habit = lambda letter: work if letter.get("expects_reply") else []
        request = actor.ask()
        until(lambda: actor.brain.has_read(request), "reading of the request")
        wakes = len(actor.brain.wakes)
        assert actor.asker.call("cancel_message", message_id=request)["status"] == "abandoned"
        until(lambda: len(actor.brain.wakes) > wakes, "wake for the cancellation")
        assert steps_begun(actor, "part-") < 8
        until(lambda: f"Stop work on {request}" in actor.brain.texts()[-1], "reading of the cancellation")
        actor.has_ended(request, reminders=[0])

    cast.play(scene)


def test_a_model_cancels_its_own_request_with_no_dialog(cast):
    def scene(actor):
        actor.agent.call(Call("send_message", {"target": "user", "text": "may I?"}))
        (awaited,) = json.loads(actor.agent.call(Call("delivery_status", {})))["awaiting"]
        assert "abandoned" in actor.agent.call(Call("cancel_message", {"message_id": awaited["message_id"]}))

    cast.play(scene)


def test_a_forwarded_request_is_answered_by_the_next_harness(cast):
    def scene(actor):
        actor.brain.habit = lambda letter: [answer(letter["message_id"])]
        request = actor.asker.send(f"{actor.name}-worker", "for whoever can", expect_reply=True)
        actor.worker.wake()
        actor.world.ax("forward", request, actor.name)
        actor.hear_answer(request)

    cast.play(scene)


def test_a_suspended_harness_says_so_and_gets_its_mail_after_fg(world, harness):
    agent = world.expect(harness, "api")
    agent.pane = world.tmux.open(["bash", "--norc", "-i"], agent.workspace)
    agent.type(shlex.join(["ax", harness, "-name", "api"]))
    agent.ready()
    (job,) = agent.process().children()
    suspend_job(job.pid)
    agent.shows("Stopped")
    sent = world.call("send", target="api", text="after fg")
    assert ("`fg`" in sent["note"], agent.info()["ready"]) == (True, False)

    def is_in_front():
        """Keys can be lost just after the shell has got its terminal back."""
        agent.keys("C-u", "fg", "Enter")
        time.sleep(2)
        return job.status() != "stopped"

    until(is_in_front, "return to the front")
    world.reach(sent["message_id"], "acknowledged")
    assert agent.brain.wakes == [sent["message_id"]]
