"""Any order of sends, receipts, lost leases, crashes and time, against the real rules and store.

The machine plays the harnesses, so it knows which wakes were really taken. Its receipts are true, but may come
late, twice, out of order or never. The invariants say what must never happen, and the teardown what must.
"""

import tempfile
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from agent_exchange._broker import mail
from tests.rig.exchange import Broker

NAMES = ("api", "web")
PROGRESS = {"offered": 0, "uncertain": 1, "accepted": 2, "fetched": 3, "acknowledged": 4}
names = st.sampled_from(NAMES)
fates = st.sampled_from(["accepted", "declined", None])  # None: the offer is still on its way
picks = st.integers(0, 50)


class Exchange(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.broker = Broker(self.folder.name)
        self.wakers = {name: self.broker.launch(name) for name in NAMES}
        self.requests = []  # every send that was tried
        self.stored = {}  # by retry key: the id of each send that was confirmed
        self.receipts = []  # (name, attempt, outcome)
        self.alive = {}  # by message: its attempt that was taken, and may yet run
        self.read = set()
        self.retries = Counter()  # the person's leave for one more wake
        self.progress = {}  # by attempt

    def teardown(self):
        try:
            self.once_faults_stop_all_mail_that_can_move_does()
        finally:
            self.broker.mailbox.database.close()
            self.folder.cleanup()

    def once_faults_stop_all_mail_that_can_move_does(self):
        """Every true receipt arrives, and every new wake is taken. Nobody reconnects, and no time passes."""
        for name, attempt, outcome in list(self.receipts):
            self.wakers[name].receipt(outcome, attempt)
        for name in NAMES:
            self.wakers[name].show()
        for _ in range(2 * len(self.requests) + 2):
            for name in NAMES:
                self.take_offers(name, "accepted", prompt=True)
        assert [row for row in self._rows() if row[2] in ("queued", "offered", "uncertain")] == []

    def _rows(self):
        source = "messages JOIN deliveries USING (seq) WHERE sender = 1 ORDER BY seq"
        query = f"SELECT id, recipient, status, attempt, retry_key FROM {source}"
        return self.broker.mailbox.database.run(query).fetchall()

    def _send(self, request):
        message = self.broker.person.send(**request)
        assert self.stored.setdefault(request["client_message_id"], message) == message

    def _draft(self, name, ttl=None):
        key = f"task {len(self.requests)}"
        self.requests.append({"target": name, "text": key, "client_message_id": key, "ttl_seconds": ttl})
        return self.requests[-1]

    @initialize(name=names)
    def begin_with_a_wake_out(self, name):
        self.send(name, None, "accepted")
        self.send(name, None, None)

    @rule(name=names, ttl=st.sampled_from([None, None, 50]), fate=fates)
    def send(self, name, ttl, fate):
        self._send(self._draft(name, ttl))
        self.take_offers(name, fate, prompt=False)

    @precondition(lambda self: self.requests)
    @rule(pick=picks)
    def retry_a_send(self, pick):
        self._send(self.requests[pick % len(self.requests)])

    @rule(name=names, fate=fates, prompt=st.booleans())
    def take_offers(self, name, fate, prompt):
        if not fate:
            return
        offers, self.wakers[name].offers = self.wakers[name].offers, []
        for offer in offers:
            attempt, message = offer["attempt"], offer["letter"]["message_id"]
            self.retries[message] -= message in self.alive
            if fate == "accepted":
                self.alive[message] = attempt
            else:
                self.alive.pop(message, None)
            self.receipts += [(name, attempt, "uncertain"), (name, attempt, fate)]
            if prompt:
                self.wakers[name].receipt(fate, attempt)

    @precondition(lambda self: self.receipts)
    @rule(pick=picks)
    def bring_a_receipt(self, pick):
        name, attempt, outcome = self.receipts[-1 - pick % len(self.receipts)]
        self.wakers[name].receipt(outcome, attempt)
        self.wakers[name].show()

    @rule(pick=picks, fate=st.sampled_from(["get", "ack", "died"]))
    def run_or_lose_a_wake(self, pick, fate):
        if not (waiting := sorted(self.alive.keys() - self.read, key=list(self.alive).index)):
            return
        message = waiting[pick % len(waiting)]
        name = next(name for name, attempt, _ in self.receipts if attempt == self.alive[message])
        if fate == "died":
            self.receipts.append((name, self.alive.pop(message), "died"))
        elif message in [row[0] for row in self._rows()]:
            self.wakers[name].call(fate, message_id=message)
            self.read.add(message)

    @rule(name=names, noticed=st.booleans())
    def change_the_lease(self, name, noticed):
        if noticed:
            self.wakers[name].hang_up()
        self._reconnect(name)

    def _reconnect(self, name):
        untaken = self.wakers[name].offers
        self.receipts += [(name, offer["attempt"], "declined") for offer in untaken]
        self.wakers[name] = self.wakers[name].reconnect().show()

    @rule(name=names, mid_send=st.booleans())
    def crash(self, name, mid_send):
        if mid_send:
            self.broker.person.post("send", **self._draft(name))
        self.broker.restart()
        for name in NAMES:
            self._reconnect(name)

    @rule(name=names)
    def fail_a_commit(self, name):
        with self.broker.failing_commits():
            assert self.broker.person.refusal("send", **self._draft(name)).code == "storage"

    @rule(seconds=st.sampled_from([1, 60, 2000]))
    def let_time_pass(self, seconds):
        self.broker.wait(seconds)

    @rule(action=st.sampled_from(["retry", "abandon"]))
    def resolve(self, action):
        for message, _, status, attempt, _ in self._rows():
            if status == "uncertain":
                self.retries[message] += action == "retry"
                self.progress.pop((message, attempt), None)
                self.broker.person.call("resolve", message_id=message, action=action)
                return

    @invariant()
    def no_second_wake_without_proof_that_the_first_was_not_taken(self):
        for offer in (offer for waker in self.wakers.values() for offer in waker.offers):
            message = offer["letter"]["message_id"]
            assert message not in self.alive or self.retries[message]

    @invariant()
    def each_confirmed_send_is_stored_once(self):
        assert [(key, message) for message, _, _, _, key in self._rows()] == list(self.stored.items())

    @invariant()
    def no_message_is_offered_before_an_earlier_one_is_settled(self):
        unoffered, open_attempts = set(), Counter()
        for _, recipient, status, attempt, _ in self._rows():
            assert not (attempt and recipient in unoffered)
            if not attempt and status == "queued":
                unoffered.add(recipient)
            open_attempts[recipient] += status in ("offered", "uncertain")
        assert max(open_attempts.values(), default=0) <= 1

    @invariant()
    def no_attempt_steps_back(self):
        for message, _, status, attempt, _ in self._rows():
            before = self.progress.get((message, attempt), 0)
            if status in PROGRESS:
                assert PROGRESS[status] >= before
                self.progress[message, attempt] = PROGRESS[status]
            else:
                assert before < PROGRESS["fetched"]
                self.progress.pop((message, attempt), None)


TestExchange = Exchange.TestCase
TestExchange.settings = settings(max_examples=2 * settings().max_examples, stateful_step_count=60)


def test_the_machine_notices_a_broker_that_offers_nothing(monkeypatch):
    monkeypatch.setattr(mail, "offer_next", lambda broker, agent_id: None)
    machine = Exchange()
    machine.send("web", None, "accepted")
    with pytest.raises(AssertionError, match="queued"):
        machine.teardown()
