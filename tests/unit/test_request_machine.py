"""Any mix of bad habits, failed turns, exits and crashes. Once those stop, every request ends and its sender knows."""

import tempfile
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tests.rig.exchange import Broker

NAMES = ("api", "web", "qa")
names = st.sampled_from(NAMES)
habits = st.sampled_from(["ignore", "read", "acknowledge", "answer", "ask back", "delegate", "gather"])
endings = st.sampled_from(["completed", "completed", "completed", "failed", "interrupted"])
picks = st.integers(0, 20)


class Team(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.broker = Broker(self.folder.name)
        self.broker.configure("[limits]\nsends_per_minute = 0")
        self.lines = {name: self.broker.launch(name).end_turn() for name in NAMES}
        self.given_as_new = Counter()  # by recipient and message
        self.forwards = Counter()

    def _requests(self, *states):
        return [entry for entry in self.broker.person.call("log", limit=1000) if entry.get("request") in states]

    @rule(name=names, habit=habits, ending=endings, inline=st.booleans(), typed=st.booleans())
    def take_a_turn(self, name, habit, ending, inline, typed):
        """For the oldest wake, or for a prompt that the person typed."""
        line = self.lines[name]
        offer = line.offers.pop(0) if line.offers and not typed else None
        line.show(state="busy")
        if offer:
            line.receipt("delivered" if inline else "accepted", offer["attempt"])
            if habit == "ignore" and ending == "interrupted" and not inline:
                line.receipt("cancelled", offer["attempt"])
            elif habit != "ignore":
                self._handle(name, offer["letter"]["message_id"], habit)
        others = [other for other in NAMES if other != name]
        if habit in ("delegate", "gather"):
            target = others[inline] if habit == "delegate" else ",".join(others)
            line.call("send", target=target, text="a job", expect_reply=True, gather=habit == "gather")
        line.end_turn(ending)

    def _handle(self, name, message, habit):
        line = self.lines[name]
        if self.broker.person.call("log", message_id=message)[0]["recipient"] != name:
            return  # it has been forwarded
        letter = line.call("get", message_id=message)
        if "text" not in letter or letter["sender"] == "ax":
            return
        self.given_as_new[name, message] += not letter.get("already_fetched")
        assert self.given_as_new[name, message] <= 1 + self.forwards[message]
        if habit == "acknowledge":
            line.call("ack", message_id=message)
        elif habit in ("answer", "ask back"):
            line.call("reply", message_id=message, text="an answer", expect_reply=habit == "ask back")

    @rule(name=names)
    def exit_and_resume(self, name):
        line = self.lines[name]
        for offer in line.offers:
            line.receipt("died", offer["attempt"])
        line.call("leave")
        self.lines[name] = self.broker.launch(name)
        self.lines[name].milestones = [{"number": 1, "compacted": True}]
        self.lines[name].show()

    @rule()
    def crash(self):
        self.broker.restart()
        for name, line in self.lines.items():
            self.lines[name] = successor = line.reconnect()
            successor.offers += line.offers
            successor.show()

    @rule(seconds=st.sampled_from([1, 3, 3, 100]))
    def let_time_pass(self, seconds):
        self.broker.wait(seconds)

    @rule(pick=picks, cancel=st.booleans())
    def step_in(self, pick, cancel):
        if not (found := self._requests("open")):
            return
        entry = found[pick % len(found)]
        if cancel:
            self.broker.person.call("cancel", message_id=entry["message_id"])
        else:
            (third,) = set(NAMES) - {entry["sender"], entry["recipient"]}
            self.forwards[entry["message_id"]] += 1
            self.broker.person.call("forward", message_id=entry["message_id"], target=third)

    def teardown(self):
        try:
            self.once_every_model_only_reads_all_requests_end()
        finally:
            self.broker.mailbox.database.close()
            self.folder.cleanup()

    def once_every_model_only_reads_all_requests_end(self):
        quiet_rounds = 0
        for _ in range(400):
            woken = [name for name in NAMES if self.lines[name].offers]
            for name in woken:
                self.take_a_turn(name, "read", "completed", inline=False, typed=False)
            self.broker.wait(0 if woken else 300)
            if (quiet_rounds := 0 if woken else quiet_rounds + 1) == 4:
                break
        assert (quiet_rounds, self._requests("open")) == (4, [])
        for entry in self._requests("failed", "cancelled"):
            told = " ".join(self.broker.notices(entry["sender"]))
            assert entry["message_id"] in told or "ended for all of them" in told


TestTeam = Team.TestCase
TestTeam.settings = settings(stateful_step_count=30)
