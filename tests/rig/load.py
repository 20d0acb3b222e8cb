"""Heavy jobs for a broker with no sockets. Each is a generator that yields the name of every stage before it begins."""

from agent_exchange._client.history import read_pending

UNLIMITED = "[limits]\nsends_per_minute = 0\nbacklog = 100_000\n[notify]\nenabled = false\n"


class _Caller:
    """A line of the rig, in the place of a client."""

    def __init__(self, line):
        self.call = lambda operation: line.call(operation.op, **vars(operation))


def _prepare(broker):
    broker.configure(UNLIMITED)
    broker.mailbox.database.run("PRAGMA synchronous = OFF")  # the disk is not what is measured


def open_requests(broker, size):
    """Their recipient exits, comes back, reads them all, and exits again."""
    _prepare(broker)
    lead, worker = broker.launch("lead"), broker.enroll("worker")
    for number in range(size):
        lead.post("send", target="worker", text=f"task {number}", expect_reply=True)
    broker.do_all_chores()
    yield "exit with all unread"
    worker.call("leave")
    broker.do_all_chores()
    yield "listing them"
    listed = read_pending(_Caller(broker.person))
    assert [request["preview"] for request in listed] == [f"task {number}" for number in range(size)]
    yield "reading them all"
    worker = broker.launch("worker")
    worker.show(state="busy").receipt("accepted")
    for number in range(size):
        assert worker.call("get", by_tool=True)["text"] == f"task {number}"
    yield "exit with all read"
    worker.call("leave")
    broker.do_all_chores()


def gather(broker, size):
    _prepare(broker)
    lead, peers = broker.launch("lead"), [broker.launch(f"peer{number}") for number in range(size)]
    yield "asking"
    lead.call("send", target="all", text="Which port?", gather=True)
    yield "answering"
    for peer in peers:
        peer.reply(peer.read()["message_id"])
    yield "reading the answers"
    assert len(lead.read()["answers"]) == size
    broker.do_all_chores()


def each_event(broker, measure):
    """`measure` is a context manager, and goes around all that the broker does between two turns of its loop."""
    for owner, name in ((broker.exchange, "receive"), (broker.upkeep, "chores")):
        setattr(owner, name, measure()(getattr(owner, name)))
