"""Agents that wait for one another, or keep waking one another."""

from .steps import rest, state_of, stay_silent


def test_a_lead_that_waits_for_a_long_job_is_never_nagged(broker, api, web, request_id):
    worker = broker.launch("worker").end_turn()
    web.read()
    job = web.send("worker", "the long job", expect_reply=True)
    web.end_turn()
    worker.read()
    for _ in range(5):
        broker.wait(3600, ticks=2)
    assert (len(web.offers), api.offers, broker.alerts) == (1, [], [])
    assert f"web waits for a reply from worker ({job})" in broker.track(request_id)["reason"]
    worker.reply(job, "Yes")
    assert web.read()["re"] == "the long job"
    web.end_turn()
    rest(broker)
    assert request_id in broker.notices("web")[0]


def test_two_agents_that_wait_for_each_other_are_parted(broker, api, web, request_id):
    web.read()
    question = web.send("api", "which lock?", expect_reply=True)
    web.end_turn()
    stay_silent(api)
    rest(broker)
    assert broker.notices("web") == []
    assert question in broker.notices("api")[0]
    for silent in (api, web, web):
        stay_silent(silent)
        rest(broker)
    assert (state_of(broker, question), state_of(broker, request_id)) == ("failed", "failed")


def test_a_fifth_identical_send_is_refused_to_a_launched_model_alone(broker, api, web):
    attached = broker.enroll("editor", harness="attach")
    for sender in [api] * 4 + [attached] * 5:
        sender.send("web", "thanks", by_tool=True)
    assert "looks like a loop" in api.refusal("send", target="web", text="thanks", by_tool=True).message
    api.send("user", "thanks", by_tool=True), api.send("web", "thanks"), api.send("web", "other", by_tool=True)
    broker.wait(600)
    assert api.send("web", "thanks", by_tool=True)


def test_wakes_that_cause_wakes_alert_the_person_and_are_not_held(broker, api, web):
    broker.configure("[limits]\nthread_depth = 4")
    api.send("web"), api.end_turn()
    for number in range(6):
        line, target = ((web, "api"), (api, "web"))[number % 2]
        assert [alert["event"] for alert in broker.alerts] == ["loop"] * (number > 3)
        line.read(), line.send(target, f"thanks {number}"), line.end_turn()
    assert len(api.offers) + len(web.offers) == 7


def test_an_asker_is_told_when_the_chain_ends_at_an_agent_that_has_exited(broker, api, web, request_id):
    worker = broker.launch("worker").end_turn()
    web.read(), web.send("worker", expect_reply=True), web.end_turn()
    worker.read(), worker.call("leave")
    stay_silent(web)
    for _ in range(2):
        broker.wait(3600)
    assert "web waits for a reply from worker" in broker.notices("api")[0]
