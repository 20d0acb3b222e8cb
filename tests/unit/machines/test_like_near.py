"""A far agent behaves like a near one."""

import pytest

from tests.rig.wire import Wire


def test_a_request_is_answered_with_the_same_receipts_and_thread(wire, laptop, devbox, lead, reviewer, asked):
    letter = reviewer.offers[-1]["letter"]
    assert (letter["sender"], letter["text"], letter["expects_reply"]) == ("lead@laptop", "review this", True)
    assert laptop.track(asked)["reason"].startswith("On devbox: reviewer has read it, and has not replied yet.")
    answer = reviewer.reply(asked, "looks good")
    wire.settle()
    letter = lead.read()
    assert (letter["message_id"], letter["sender"], letter["re"]) == (answer, "reviewer@devbox", "review this")
    assert laptop.events(asked) == devbox.events(asked) == ["queued", "offered", "accepted", "fetched", "acknowledged"]
    for broker in (laptop, devbox):
        assert [entry["message_id"] for entry in broker.person.call("log", thread=answer)] == [asked, answer]
        assert broker.person.call("pending") == []
    wire.wait(2)
    assert [link["waiting"] for broker in (laptop, devbox) for link in broker.person.call("links")] == [0, 0]
    assert laptop.mailbox.database.value("SELECT count(*) FROM envelopes") == 0


def test_a_waiting_command_takes_the_reply(wire, laptop, reviewer):
    message = laptop.person.send("reviewer@devbox", awaited=True)
    wire.settle()
    assert reviewer.read()["sender"] == "user@laptop"
    reviewer.reply(message, "done")
    wire.settle()
    assert laptop.person.call("wait", message_id=message)["reply"]["text"] == "done"


@pytest.mark.parametrize("is_done_first", [False, True])
def test_waiting_later_makes_a_request_that_ends(wire, laptop, devbox, is_done_first):
    program = devbox.enroll("program", pulls=True)
    wire.settle()
    message = laptop.person.send("program@devbox")
    wire.settle()
    if is_done_first:
        program.call("ack", message_id=message)
    laptop.person.call("wait", message_id=message)
    wire.settle()
    program.call("ack", message_id=message)
    wire.settle()
    assert laptop.person.call("wait", message_id=message)["failure"]["error"] == "no_reply"


def test_urgent_mail_goes_first(wire, lead, reviewer):
    ordinary, urgent = lead.send("reviewer@devbox"), lead.send("reviewer@devbox", urgent=True)
    wire.settle()
    reviewer.receipt("accepted")
    assert reviewer.offered() == [urgent, ordinary]


def test_a_silent_agent_is_reminded_and_then_its_sender_is_told(wire, laptop, devbox, reviewer, asked):
    reviewer.end_turn()
    wire.wait(3)
    assert "lead@laptop waits" in reviewer.read()["text"]
    reviewer.end_turn()
    wire.wait(3)
    (notice,) = laptop.notices("lead")
    assert f"{asked} to reviewer@devbox has ended with no reply: On devbox: reviewer read it and was reminded" in notice
    assert laptop.person.call("pending") == []


def test_a_failed_turn_is_told_with_its_cause(wire, laptop, reviewer, asked):
    reviewer.end_turn("failed", cause="rate_limit")
    wire.settle()
    (notice,) = laptop.notices("lead")
    assert "is delayed, and stays open" in notice and "rate or usage limit" in notice
    wire.wait(1)
    assert "rate or usage limit" in laptop.track(asked)["reason"]


def test_an_exit_is_told_with_a_remedy_for_that_machine(wire, laptop, reviewer, asked):
    reviewer.call("leave")
    wire.settle()
    (notice,) = laptop.notices("lead")
    assert "On devbox:" in notice and "`ax codex -name reviewer`" in notice


def test_cancelling_what_was_read_stops_it(wire, laptop, devbox, lead, reviewer, asked):
    assert lead.call("cancel", message_id=asked)["status"] == "abandoned"
    wire.settle()
    letter = reviewer.offers[-1]["letter"]
    assert letter["urgent"] and letter["text"].startswith(f"Stop work on {asked} from lead@laptop")
    assert laptop.events(asked) == devbox.events(asked)
    assert laptop.notices("lead") == []


def test_an_update_that_crosses_a_cancellation_does_not_undo_it(wire, laptop, lead, reviewer):
    message = lead.send("reviewer@devbox", expect_reply=True)
    wire.settle()
    lead.call("cancel", message_id=message)
    reviewer.read()
    wire.carry("devbox")
    assert (laptop.status(message), laptop.person.call("pending")) == ("abandoned", [])


def test_the_far_person_cancels_and_the_sender_is_told(wire, laptop, devbox, asked):
    devbox.person.call("cancel", message_id=asked)
    wire.settle()
    assert "is abandoned" in laptop.notices("lead")[0]


def test_a_group_spans_machines_and_is_gathered(wire, laptop, devbox, lead, reviewer):
    near, tester = laptop.launch("near"), devbox.launch("tester")
    wire.settle()
    sent = lead.call("send", target="near,reviewer@devbox,tester@devbox", text="ready?", gather=True)["messages"]
    wire.settle()
    assert reviewer.offers[-1]["letter"]["also_to"] == ["near@laptop", "tester"]
    for agent, copy in zip((near, reviewer, tester), sent, strict=True):
        assert lead.offered() == []
        agent.reply(copy["message_id"], f"{copy['target']} is")
        wire.settle()
    answers = lead.read()["answers"]
    assert [answer["text"] for answer in answers] == ["near is", "reviewer@devbox is", "tester@devbox is"]
    wire.settle()
    assert (len(lead.offered()), devbox.status(answers[1]["message_id"])) == (1, "acknowledged")


def test_a_group_with_an_unknown_far_name_sends_nothing(wire, laptop, lead):
    error = lead.refusal("send", target="reviewer@devbox,reveiwer@devbox", text="x")
    assert (error.code, "reviewer@devbox" in error.message) == ("unknown_agent", True)
    assert (laptop.person.call("log"), wire.carry("laptop")) == ([], False)


def test_teams_are_addressed_as_on_one_machine(laptop, devbox):
    lead = laptop.launch("shop/lead")
    mate, other, _ = (devbox.launch(name) for name in ("shop/api", "blog/api", "shop/web"))
    wire = Wire(laptop=laptop, devbox=devbox)
    lead.send("api@devbox")
    assert laptop.person.refusal("send", target="api@devbox", text="x").code == "ambiguous_name"
    sent = lead.call("send", target="all@devbox", text="x", client_message_id="k")
    assert [copy["target"] for copy in sent["messages"]] == ["api@devbox", "web@devbox"]
    assert lead.call("send", target="all@devbox", text="x", client_message_id="k") == sent
    wire.settle()
    assert (mate.offers[0]["letter"]["sender"], other.offers) == ("lead@laptop", [])
    listing = lead.call("agents", by_tool=True)
    assert [agent["name"] for agent in listing["agents"]] == ["lead", "api@devbox", "web@devbox"]
    assert (listing["more"], listing["links"]) == (1, [{"machine": "devbox", "connected": True, "waiting": 0}])


def test_a_new_far_agent_can_be_written_to_at_once(wire, devbox, lead):
    newcomer = devbox.launch("newcomer")
    wire.settle()
    message = lead.send("newcomer@devbox")
    wire.settle()
    assert newcomer.offered() == [message]


@pytest.mark.parametrize("heir", ["near", "tester@devbox"])
def test_the_person_forwards_a_far_request(wire, laptop, devbox, lead, reviewer, asked, heir):
    heirs = {"near": laptop.launch("near"), "tester@devbox": devbox.launch("tester")}
    wire.settle()
    laptop.person.call("forward", message_id=asked, target=heir)
    wire.settle()
    assert "Stop work" in reviewer.offers[-1]["letter"]["text"]
    assert heirs[heir].read()["text"] == "review this"
    heirs[heir].reply(asked)
    wire.settle()
    assert (lead.read()["sender"], laptop.status(asked), laptop.notices("lead")) == (heir, "acknowledged", [])


def test_a_near_request_is_forwarded_far_and_on_from_there(wire, laptop, devbox, lead):
    laptop.launch("near")
    tester, message = devbox.launch("tester"), lead.send("near", expect_reply=True)
    laptop.person.call("forward", message_id=message, target="reviewer@devbox")
    wire.settle()
    assert devbox.person.refusal("forward", message_id=message, target="near@laptop").code == "far_agent"
    devbox.person.call("forward", message_id=message, target="tester")
    tester.reply(message)
    wire.settle()
    assert (lead.read()["sender"], laptop.person.call("pending")) == ("tester@devbox", [])


def test_a_deadlock_across_the_link_reminds_one_agent(wire, laptop, devbox, lead, reviewer, asked):
    question = reviewer.send("lead@laptop", "which branch?", expect_reply=True)
    reviewer.end_turn()
    wire.settle()
    lead.read()
    lead.end_turn()
    for _ in range(6):
        wire.wait(1)
    (reminder,) = laptop.notices("lead")
    assert question in reminder
    assert devbox.notices("reviewer") == []


def test_a_thread_that_is_too_deep_is_held_and_released_in_one_place(wire, laptop, devbox, lead, reviewer, asked):
    for broker in (laptop, devbox):
        broker.configure("[limits]\nthread_depth = 2")
    last = asked
    for speaker in (reviewer, lead, reviewer):
        last = speaker.reply(last)
        wire.settle()
    assert "On laptop: its thread has reached the thread_depth limit" in devbox.track(last)["reason"]
    assert devbox.person.refusal("resolve", message_id=last, action="retry").code == "far_agent"
    laptop.person.call("resolve", message_id=last, action="retry")
    following = lead.reply(last)
    wire.settle()
    assert "thread_depth" not in devbox.track(following).get("reason", "")


def test_large_input_arrives_whole(wire, laptop, devbox, reviewer):
    laptop.person.send("reviewer@devbox", content := 'é "line" \\ 🦊\n' * 500_000, is_piped=True)
    wire.settle()
    start = reviewer.read()
    assert (start["text"], devbox.person.call("log")[0]["text"]) == (content[: start["next_offset"]], content)


def test_the_largest_text_arrives_whole(wire, laptop, devbox, reviewer):
    for broker in (laptop, devbox):
        broker.configure("[limits]\nmessage_bytes = 1048576")
    laptop.person.send("reviewer@devbox", text := "a" + "\x01" * 1_048_575)
    wire.settle()
    assert reviewer.read()["text"] == text


def test_a_script_there_owes_no_reply(wire, laptop, devbox, lead):
    devbox.connect(alias="ci").send("reviewer")
    wire.wait(1)
    lead.send("ci@devbox", expect_reply=True)
    wire.settle()
    assert laptop.person.call("pending") == []


def test_a_forward_reaches_the_agent_that_was_named(laptop, devbox):
    lead, mate, plain = laptop.launch("shop/lead"), devbox.launch("shop/api"), devbox.launch("api")
    wire = Wire(laptop=laptop, devbox=devbox)
    message = lead.send("api@devbox", expect_reply=True)
    wire.settle()
    laptop.person.call("forward", message_id=message, target="api@devbox")
    wire.settle()
    assert (mate.offered(), plain.offered()) == ([message], [message])


@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_a_forward_that_crosses_the_reply_is_carried_out(wire, laptop, devbox, lead, reviewer, asked, is_withdrawn):
    heir = devbox.launch("heir")
    wire.settle()
    wire.cut()
    answer = reviewer.reply(asked)
    if is_withdrawn:
        reviewer.call("cancel", message_id=answer)
    laptop.person.call("forward", message_id=asked, target="heir@devbox")
    wire.connect()
    assert (heir.offered(), laptop.notices("lead"), len(laptop.person.call("pending"))) == ([asked], [], 1)
    assert [offer["letter"]["in_reply_to"] for offer in lead.offers] == [asked] * (not is_withdrawn)


def test_only_its_own_machine_wakes_an_agent_again(wire, laptop, devbox, reviewer, asked):
    reviewer.call("ack", message_id=asked)
    wire.settle()
    assert "Run this there" in laptop.person.refusal("resolve", message_id=asked, action="retry").message
    devbox.person.call("resolve", message_id=asked, action="retry")
    wire.settle()
    assert (reviewer.offered(), laptop.status(asked)) == ([asked, asked], "offered")


def test_a_leading_slash_reaches_a_far_agent_in_no_team(wire, laptop, devbox, reviewer):
    member, mate = laptop.launch("shop/lead"), devbox.launch("shop/reviewer")
    wire.wait(2)
    assert {"/reviewer@devbox", "reviewer@devbox"} < {one["name"] for one in member.call("agents")["agents"]}
    message = member.send("/reviewer@devbox")
    wire.settle()
    assert (reviewer.offered(), mate.offered()) == ([message], [])
    assert member.refusal("send", target="/nobody@devbox", text="x").code == "unknown_agent"
