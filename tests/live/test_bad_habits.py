"""Real models are not obedient. On each real harness, whatever one does, its asker gets an answer or a true reason."""

import time

import pytest

from tests.rig.brain import Gate
from tests.rig.cast import answer, reminded_of
from tests.rig.model import Call, Shell
from tests.rig.terminal import until

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("habits")]


def acknowledge(letter):
    return Call("ack_message", {"message_id": letter["message_id"]})


def answer_only_when_reminded(letter):
    return [answer(request)] if (request := reminded_of(letter)) else []


def test_it_ignores_its_wake(cast):
    def scene(actor):
        actor.brain.ignores_wakes = True
        reason = actor.hear_reason(request := actor.ask())
        # Claude Code's model gets the text with the wake.
        assert ("ended its turn with no reply" if actor.name == "claude" else "did not read it") in reason
        actor.has_ended(request, reminders=[1])
        if actor.name != "claude":
            actor.world.ax("cancel", request)  # or it would stay stuck for the tests that follow

    cast.play(scene)


@pytest.mark.parametrize(
    "habit", [lambda letter: [], lambda letter: [acknowledge(letter)]], ids=["reads", "acknowledges"]
)
def test_it_never_answers(cast, habit):
    def scene(actor):
        actor.brain.habit = habit
        request = actor.ask()
        assert "ended its turn with no reply" in actor.hear_reason(request)
        actor.has_ended(request, reminders=[1])

    cast.play(scene)


def test_it_answers_on_its_own_screen_and_ax_ask_fails(cast):
    def scene(actor):
        actor.brain.habit = lambda letter: []
        assert "See its screen" in actor.world.refusal("ask", actor.name, "which port?", "--timeout", "60")
        actor.stays_quiet()

    cast.play(scene)


def test_it_acknowledges_and_answers_after_some_work(cast):
    def scene(actor):
        actor.brain.habit = lambda letter: [acknowledge(letter), Shell("sleep 4"), answer(letter["message_id"])]
        done = actor.world.json("ask", actor.name, "take your time", "--timeout", "60")
        assert done["text"] == "the answer"
        actor.has_ended(done["in_reply_to"], reminders=[0])

    cast.play(scene)


def test_it_acknowledges_and_answers_once_reminded(cast):
    def scene(actor):
        actor.brain.habit = lambda letter: answer_only_when_reminded(letter) or [acknowledge(letter)]
        actor.hear_answer(request := actor.ask())
        actor.has_ended(request, reminders=[1])

    cast.play(scene)


def delegate(actor):
    """It passes its request on, and answers with whatever its worker says. Returns both ids."""
    requests = []

    def habit(letter):
        if letter["sender"] == f"{actor.name}-worker":
            return [answer(requests[0], letter["text"])]
        requests.append(letter["message_id"])
        return [Call("send_message", {"target": f"{actor.name}-worker", "text": f"the job of {letter['text']}"})]

    actor.brain.habit = habit
    request, job = actor.ask(), actor.hear(actor.worker)
    assert job["expects_reply"]
    return request, job["message_id"]


def test_it_delegates_and_waits_and_is_never_nagged(cast):
    def scene(actor):
        request, job = delegate(actor)
        actor.stays_quiet()
        assert f"waits for a reply from {actor.name}-worker" in actor.world.track(request)["reason"]
        actor.worker.call("reply", message_id=job, text="the job is done")
        assert actor.hear_answer(request) == "the job is done"
        actor.has_ended(request, reminders=[0])

    cast.play(scene)


@pytest.mark.parametrize("loss", ["compacted", "replaced"])
def test_it_loses_its_conversation_mid_task_and_is_briefed(cast, loss):
    def scene(actor):
        request, job = delegate(actor)
        actor.agent.rest()
        actor.agent.type(actor.agent.dialect.COMPACT if loss == "compacted" else actor.agent.dialect.NEW)
        if loss == "replaced":
            actor.agent.reach("detached")
            actor.world.ax("rebind", actor.name)
        needs_briefing = f"SELECT needs_briefing FROM agents WHERE name = '{actor.name}'"
        until(lambda: actor.world.sql(needs_briefing) == [(1,)], "news of the loss")
        actor.worker.call("reply", message_id=job, text="Yes")
        assert actor.hear_answer(request) == "Yes"
        letter = actor.brain.letters[-1]
        assert (letter["re"].startswith("the job of request"), letter["briefing"]["you"]) == (True, actor.name)
        assert [owed["message_id"] for owed in letter["briefing"]["owed"]] == [request]
        actor.has_ended(request, reminders=[0])

    cast.play(scene)


@pytest.mark.parametrize("first", [0, 1])
def test_it_deadlocks_with_a_peer(cast, first):
    peers = dict(zip(cast.actors[first::2], cast.actors[1 - first :: 2], strict=True))

    def scene(lead):
        peer, requests = peers[lead], []

        def ask_back(letter):
            if "in_reply_to" in letter:
                return [answer(requests[0])]
            requests.append(letter["message_id"])
            return [Call("send_message", {"target": lead.name, "text": "which file?"})]

        lead.brain.habit, peer.brain.habit = answer_only_when_reminded, ask_back
        lead.agent.tell(Call("send_message", {"target": peer.name, "text": "review the file"}))
        until(
            lambda: requests and lead.brain.letters[-1:] and lead.brain.letters[-1].get("in_reply_to") == requests[0],
            "answer",
        )
        assert sum(bool(reminded_of(letter)) for letter in lead.brain.letters[-3:]) == 1
        lead.stays_quiet()
        peer.has_ended(requests[0], reminders=[0])

    cast.play(scene, list(peers))


@pytest.mark.parametrize(
    ("status", "cause"), [(429, "rate or usage limit"), (401, "sign in"), (500, "an error"), (400, "an error")]
)
def test_its_provider_fails_and_recovers(cast, status, cause):
    def scene(actor):
        def obey(letter):
            if not (request := reminded_of(letter)):
                return [answer(letter["message_id"])]
            return [] if actor.brain.has_read(request) else [Call("get_message", {"message_id": request})]

        actor.brain.habit, actor.brain.failing = obey, status
        request = actor.ask()
        assert cause in actor.hear_reason(request)
        assert cause in actor.agent.info()["note"]
        actor.brain.failing = None
        actor.hear_answer(request)
        actor.has_ended(request, reminders=[0, 1])
        assert "note" not in actor.agent.info()

    before = len(cast.alerts("failed"))
    cast.play(scene)
    until(lambda: any(cause in alert["text"] for alert in cast.alerts("failed")[before:]), "alert")


def test_the_doctor_finds_an_agent_whose_turns_fail(cast):
    actor = cast.actors[0]
    actor.begin()
    actor.brain.failing = 429
    asker = actor.world.start("ask", actor.name, "are you there?")
    assert b"usage limit" in asker.stderr.readline()
    verdict = actor.world.run("doctor")
    assert (verdict.returncode, "usage limit" in verdict.stdout) == (1, True)
    actor.brain.failing = None
    assert asker.communicate(timeout=60)[0].endswith(b"are you there?\n")
    actor.stays_quiet()


def stuck_in_a_task(actor):
    gate = Gate()
    actor.brain.habit = lambda letter: answer_only_when_reminded(letter) or [gate]
    request = actor.ask()
    assert gate.reached.wait(60)
    actor.agent.reach("busy")
    return request, gate


def test_it_is_interrupted_mid_task(cast):
    def scene(actor):
        request, gate = stuck_in_a_task(actor)
        actor.agent.interrupt()
        assert "the person interrupted" in actor.hear_reason(request, since=time.monotonic())
        actor.has_ended(request, reminders=[0])
        gate.open()
        actor.agent.clear_draft()

    cast.play(scene)


def test_it_is_closed_mid_task_and_resumed(cast):
    def scene(actor):
        request, gate = stuck_in_a_task(actor)
        actor.agent.process().terminate()
        until(actor.agent.has_ended, "end of the harness")
        reason = actor.hear_reason(request, since=time.monotonic())
        assert (f"{actor.name} is offline" in reason, "stays open" in reason) == (True, True), reason
        gate.open()
        actor.agent.start().ready()
        actor.hear_answer(request)
        actor.has_ended(request, reminders=[1])

    cast.play(scene)


def test_two_agents_that_thank_each_other_are_stopped(cast):
    first, second = cast.actors[:2]

    def scene(actor):
        for one, other in ((first, second), (second, first)):
            thanks = Call("send_message", {"target": other.name, "text": "Thanks!", "expect_reply": False})
            one.brain.habit = lambda letter, thanks=thanks: [thanks]
        actor.world.send(actor.name, "well done")
        until(lambda: "looks like a loop" in str(actor.brain.results[-1:]), "refusal")
        actor.stays_quiet()
        assert second.brain.texts().count("Thanks!") == 4

    cast.play(scene, [first])
