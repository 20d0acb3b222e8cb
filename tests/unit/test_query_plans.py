"""No request may walk the history, however long it is."""

import pytest

HISTORY = 3000
REQUESTS = [
    ("send", {"target": "web", "text": "new"}),
    ("get", {}),
    ("agents", {"detail": True}),
    ("log", {}),
    ("log", {"agent": "rare"}),
    ("log", {"statuses": ["uncertain"]}),
    ("log", {"statuses": ["acknowledged"]}),
    ("log", {"since": 2e9}),
    ("log", {"until": 1.8e9}),
    ("log", {"search": "needle"}),
    ("log", {"search": "hay", "limit": 5}),
]


def test_the_work_for_a_request_does_not_grow_with_the_history(broker, api, web):
    """Work is counted in SQLite's own instructions, and not in time."""
    broker.configure("[limits]\nsends_per_minute = 0")
    broker.launch("rare").send("user", "needle")

    def work_after(messages):
        for _ in range(messages):
            web.post("ack", message_id=api.send("web", "hay"))
        broker.do_all_chores()
        counts = []
        for op, fields in REQUESTS:
            steps = []
            broker.mailbox.database.connection.set_progress_handler(lambda steps=steps: steps.append(1), 10)
            broker.person.call(op, **fields)
            counts.append(len(steps))
        broker.mailbox.database.connection.set_progress_handler(None, 0)
        return counts

    short, long = work_after(60), work_after(HISTORY)
    assert long == pytest.approx(short, rel=0.5, abs=30)


def test_the_work_for_a_pull_does_not_grow_with_unacknowledged_mail(broker):
    editor = broker.enroll("editor", pulls=True)

    def work_after(messages):
        for _ in range(messages):
            broker.person.post("send", target="editor", text="read, and never acknowledged")
            editor.post("get")
        broker.person.send("editor")
        counts = []
        for _ in ("a new message", "an old one"):
            steps = []
            broker.mailbox.database.connection.set_progress_handler(lambda steps=steps: steps.append(1), 10)
            assert editor.call("get")["text"]
            counts.append(len(steps))
        broker.mailbox.database.connection.set_progress_handler(None, 0)
        return counts

    short, long = work_after(1000), work_after(HISTORY)
    assert long == pytest.approx(short, rel=0.2)
    assert short[0] < 100
