"""Memory rolls back with the mailbox, and one failure in upkeep stops nothing else."""

import os

import pytest

from agent_exchange._broker import agents
from agent_exchange._system.home import try_lock


def test_a_commit_waits_for_the_disk(broker):
    settings = [
        broker.mailbox.database.value(f"PRAGMA {name}") for name in ("synchronous", "journal_mode", "fullfsync")
    ]
    assert settings == [2, "wal", 1]


def test_a_failed_send_does_not_use_up_the_rate_limit(broker, api, web):
    broker.configure("[limits]\nsends_per_minute = 1")
    with broker.failing_commits():
        assert api.refusal("send", target="web", text="never stored").code == "storage"
    assert api.send("web")


@pytest.mark.parametrize(("view", "event"), [({"state": "waiting"}, "waiting"), ({"problem": "it broke."}, "problem")])
def test_a_failed_commit_loses_no_alert(broker, api, web, view, event):
    api.send("web")
    with broker.failing_commits():
        assert web.refusal("report", epoch=web.grant["epoch"], view={"conversation": "first", **view}).code == "storage"
    assert broker.alerts == []
    web.reconnect().show(**view)
    assert [alert["event"] for alert in broker.alerts] == [event]


def test_a_waiter_whose_answer_was_rolled_back_waits_on(broker, api, web):
    question = api.send("web", awaited=True)
    assert api.call("wait", message_id=question, seen=2) is None
    with broker.failing_commits():
        web.refusal("reply", message_id=question, text="never stored")
    assert api.answers == []
    web.reply(question, "stored")
    assert [answer["ok"]["reply"]["text"] for answer in api.answers] == ["stored"]


def test_a_failed_commit_does_not_bring_a_closed_lease_back(broker, api, web):
    with broker.failing_commits():
        web.hang_up()
    assert (broker.status(api.send("web")), broker.info("web")["ready"]) == ("queued", False)


@pytest.mark.parametrize("finder", ["pull", "offer"])
def test_a_waiter_hears_of_an_expiry_whoever_finds_it(broker, api, finder):
    web = broker.enroll("web", pulls=True) if finder == "pull" else broker.launch("web").show(deferred="Not now.")
    broker.person.call("policy", name="web", policy="hold")
    question = api.send("web", awaited=True, ttl_seconds=5)
    assert api.call("wait", message_id=question, seen=1) is None
    assert web.call("receive") is None if finder == "pull" else web.show()
    broker.now += 6
    broker.person.call("policy", name="web", policy="accept")
    assert api.answers[0]["ok"]["failure"]["error"] == "expired"


def without_waker(broker, name):
    line = broker.enroll(name, waker=["waker of", name]).lease().show()
    broker.home.launch_folder(line.connection.caller.launch).mkdir(parents=True)
    line.hang_up()


def test_restarting_is_said_only_when_it_is_true(broker):
    without_waker(broker, "web")
    assert "restarting" not in broker.info("web")["note"]
    lock = try_lock(broker.home.waker_lock("web"))
    broker.wait(1)
    assert ("may be stopped" in broker.info("web")["note"], broker.processes_started) == (True, [])
    os.close(lock)
    broker.wait(1)
    assert ("AX is restarting it" in broker.info("web")["note"], len(broker.processes_started)) == (True, 1)


def test_a_folder_that_stops_one_waker_stops_no_other_upkeep(broker, api, capfd):
    without_waker(broker, "web")
    gone = broker.enroll("gone", process=[2, "another start time"])
    gone.hang_up()
    message = api.send("web", ttl_seconds=1)
    (wakers := broker.home.root / "wakers").mkdir()
    wakers.chmod(0o775)
    broker.wait(2, ticks=5)
    assert (broker.status(message), len(broker.mailbox.agents.launched_ids())) == ("expired", 2)
    assert "cannot restart it: other users can write" in broker.info("web")["note"]
    assert capfd.readouterr().err.count("chmod 700") == 1
    wakers.chmod(0o700)
    broker.wait(1)
    assert broker.processes_started == [["waker of", "web"]]


def test_a_damaged_search_index_stops_no_mail_and_is_reported(broker, api, web, capfd):
    api.show(deferred="Not now."), web.show(deferred="Not now.")
    first, second = api.send("web", ttl_seconds=1), api.send("web", ttl_seconds=5)
    broker.wait(2)
    broker.mailbox.database.run("UPDATE search_data SET block = x'ffffffffffff' WHERE id = 10")
    broker.restart()
    broker.wait(5)
    broker.wait(5)
    (notice,) = broker.notices("api")
    assert (first in notice, second in notice) == (True, True)
    assert "ax repair" in broker.person.call("about")["troubles"][0]
    assert "ax repair" in broker.person.refusal("log", search="task").message
    assert capfd.readouterr().err.count("failed while indexing") == 1
    broker.wait(40 * 86_400)
    assert first not in str([entry["message_id"] for entry in broker.person.call("log")])


def test_a_message_that_cannot_be_read_keeps_no_other_from_its_deadline(broker, api, web, capfd):
    web.show(deferred="Not now.")
    broken, sound = api.send("web", ttl_seconds=1), api.send("user", ttl_seconds=2)
    broker.mailbox.database.run("UPDATE messages SET chain = 'nonsense' WHERE id = ?", (broken,))
    broker.restart()
    broker.wait(3)
    assert broker.status(sound) == "expired"
    assert "failed while meeting a deadline" in capfd.readouterr().err


def test_a_search_behind_a_long_backlog_waits_and_holds_nobody_up(broker, api, web):
    for number in range(450):
        broker.person.post("send", target="web", text=f"hay {number}")
    broker.person.send("web", "needle")
    assert broker.person.call("log", search="needle") is None
    assert api.send("web")
    broker.do_all_chores()
    assert [entry["text"] for entry in broker.person.answers[0]["ok"]] == ["needle"]


def test_mail_that_moves_on_is_no_longer_stuck(broker, api, web):
    api.send("web")
    web.receipt("uncertain")
    broker.wait(31)
    assert broker.person.call("log", agent="web")[0]["stuck"]
    web.receipt("accepted")
    broker.wait(31)
    assert "stuck" not in broker.person.call("log", agent="web")[0]


def test_a_notice_to_the_person_raises_an_alert(broker, web):
    web.show(deferred="Not now.")
    message = broker.person.send("web", ttl_seconds=1)
    broker.wait(2)
    assert [(alert["event"], f"{message} to web is expired" in alert["text"]) for alert in broker.alerts] == [
        ("mail", True)
    ]


def test_a_waker_is_given_only_the_commands_that_it_supports_and_each_gets_one_result(broker, web):
    results = []

    def give(command):
        agent = web.connection.caller.agent
        broker.exchange.run(lambda: agents.order(broker.core, agent, command, results.append))
        broker.commit()

    web.lease(commands=["tell"])
    give("interrupt"), give("tell")
    for _ in range(2):
        web.call("done", epoch=web.grant["epoch"], id=web.pushes[-1]["id"], result="done")
    give("tell")
    broker.wait(8)
    give("tell")
    web.hang_up()
    assert results == ["unsupported", "done", "failed", "failed"]
