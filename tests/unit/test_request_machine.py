"""Any mix of outcomes, bad habits, plain mail, failed turns, fallbacks, budgets, exits, crashes and retention.

A waiter succeeds only after `done`, a request ends once, and none waits without a reason. Once the faults stop, every
request ends, and its sender hears how.
"""

import tempfile
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from agent_exchange._broker import requests
from agent_exchange._client.asking import await_reply
from agent_exchange._protocol import request_rules
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Standing
from tests.rig.exchange import Broker

NAMES = ("shop/api", "shop/web", "shop/qa")
OUTCOMES = ("done", "failed", "working", "question", "info")
FAILURES = ("provider", "billing", "policy")
names = st.sampled_from(NAMES)
habits = st.sampled_from(["ignore", "read", "acknowledge", *OUTCOMES, *OUTCOMES, "ask back"])
sends = st.sampled_from([None, None, "request", "gather", "gather two", "news", "note to the person"])
endings = st.sampled_from(["completed", "completed", "completed", "completed", "interrupted", *FAILURES])
picks = st.integers(0, 20)


class Waiter:
    """The client of an `ax wait --timeout 0`."""

    def __init__(self, line):
        self.call = lambda call: line.call(call.op, **vars(call))
        self.wait_for = lambda call, seconds: None


class Team(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.broker = Broker(self.folder.name)
        self.broker.configure("[limits]\nsends_per_minute = 0\nretention_days = 0.01")
        members = [{"address": NAMES[0]}, {"address": NAMES[1], "fallback": NAMES[2], "tokens_per_day": 4}]
        self.broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "", "members": members})
        self.spent = Counter()
        self.lines = {name: self.broker.launch(name) for name in NAMES}
        self.given_as_new = Counter()  # by recipient and message
        self.forwards = Counter()
        self.known = {}  # each message as it was last seen, as retention takes it from the log
        self.endings = {}  # by request
        self.said_done = set()  # the threads in which someone has
        self.heard = dict.fromkeys(NAMES, "")  # all that each model has been given
        self.numbers = iter(range(10**6))

    def _log(self):
        entries = self.broker.person.call("log", limit=1000)
        self.known |= {entry["message_id"]: entry for entry in entries}
        return entries

    def _text(self):
        return f"text-{next(self.numbers)}."

    @initialize(name=names)
    def begin_with_work(self, name):
        self.ask_from_a_script(name)
        self.take_a_turn(name, "read", "gather two", "completed", inline=False, typed=True, background=False)

    @rule(name=names)
    def ask_from_a_script(self, name):
        self.broker.connect(alias="ci").send(name, self._text(), awaited=True)

    @rule(
        name=names,
        habit=habits,
        send=sends,
        ending=endings,
        inline=st.booleans(),
        typed=st.booleans(),
        background=st.booleans(),
    )
    def take_a_turn(self, name, habit, send, ending, inline, typed, background, is_metered=True):
        """For the oldest wake, or for a prompt that the person typed."""
        line = self.lines[name]
        offer = line.offers.pop(0) if line.offers and not typed else None
        line.show(state="busy")
        if offer:
            line.receipt("delivered" if inline else "accepted", offer["attempt"])
            self.heard[name] += str(offer["letter"]) * inline
            if habit == "ignore" and ending == "interrupted" and not inline:
                line.receipt("cancelled", offer["attempt"])
                self.heard[name] += str(offer["letter"])  # the person has stopped this on purpose
            elif habit != "ignore":
                self._handle(name, offer["letter"]["message_id"], habit)
            else:
                self.heard[name] += str(offer["letter"])  # AX has done its part
        elif owed := line.call("outstanding")["owed"]:
            self._say(name, owed[0]["message_id"], habit)
        others = [other for other in NAMES if other != name]
        if send:
            target = {"gather two": ",".join(others), "note to the person": "user"}.get(send, others[inline])
            line.call("send", target=target, text=self._text(), expect_reply=send != "news", gather="gather" in send)
        self.spent[name] += is_metered
        line.end_turn(**{"ending": "failed", "cause": ending} if ending in FAILURES else {"ending": ending})
        line.show(background=background, meter={"id": 1, "input": self.spent[name], "cached": 0, "output": 0})

    def _handle(self, name, message, habit):
        if not any(entry["recipient"] == name for entry in self.broker.person.call("log", message_id=message)):
            return  # it has been forwarded
        letter = self.lines[name].call("get", message_id=message)
        self.heard[name] += str(letter)
        if "text" in letter and letter["sender"] != "ax":
            self.given_as_new[name, message] += not letter.get("already_fetched")
            assert self.given_as_new[name, message] <= 1 + self.forwards[message]
            self._say(name, message, habit)

    def _say(self, name, message, habit):
        line = self.lines[name]
        if habit == "acknowledge":
            line.call("ack", message_id=message)
        elif habit in (*OUTCOMES, "ask back"):
            manner = {"expect_reply": True} if habit == "ask back" else {"outcome": habit}
            line.call("reply", message_id=message, text=self._text(), **manner)
            if habit in ("done", "ask back"):
                self.said_done.add(self.broker.person.call("log", message_id=message)[0]["thread_id"])

    @rule(name=names)
    def exit_and_resume(self, name):
        line = self.lines[name]
        for offer in line.offers:
            line.receipt("died", offer["attempt"])
        line.call("leave")
        self.lines[name] = self.broker.launch(name)
        self.spent[name] = 0

    @rule()
    def crash(self):
        self.broker.restart()
        for name, line in self.lines.items():
            self.lines[name] = successor = line.reconnect()
            successor.offers += line.offers
            successor.show()

    @rule(seconds=st.sampled_from([1, 3, 3, 130, 2000]))
    def let_time_pass(self, seconds):
        self.broker.wait(seconds)

    @rule(pick=picks, cancel=st.booleans())
    def step_in(self, pick, cancel):
        if not (found := self.broker.person.call("pending")):
            return
        entry = found[pick % len(found)]
        if cancel:
            self.broker.person.call("cancel", message_id=entry["message_id"])
        else:
            self.forwards[entry["message_id"]] += 1
            third = min(set(NAMES) - {entry["sender"], entry["target"]})
            self.broker.person.call("forward", message_id=entry["message_id"], target=third)

    @invariant()
    def a_request_ends_once_and_a_waiter_succeeds_only_after_done(self):
        for entry in (entry for entry in self._log() if "request" in entry):
            message = entry["message_id"]
            assert self.endings.get(message, entry["request"]) == entry["request"]
            if entry["request"] != "open":
                self.endings[message] = entry["request"]
            if entry["sender"] == "ci":
                try:
                    await_reply(Waiter(script := self.broker.connect(alias="ci")), message, 0)
                except AxError as error:
                    assert (entry["request"] == "open") == (error.code in ("timeout", "question"))
                else:
                    assert entry["thread_id"] in self.said_done
                script.hang_up()

    @invariant()
    def no_request_waits_without_a_reason(self):
        assert all(request.get("reason") for request in self.broker.person.call("pending"))

    def teardown(self):
        try:
            self.once_every_model_only_reads_all_requests_end()
            self.each_sender_has_heard_how()
        finally:
            self.broker.mailbox.database.close()
            self.folder.cleanup()

    def once_every_model_only_reads_all_requests_end(self):
        """The person and the script answer what they are asked."""
        quiet_rounds = 0
        self.broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "", "members": []})
        for line in self.lines.values():
            line.end_turn()  # as when the person has mended what kept failing
        for _ in range(600):
            woken = [name for name in NAMES if self.lines[name].offers]
            for name in woken:
                self.take_a_turn(name, "read", None, "completed", False, False, False, is_metered=False)
            for asked in (one for one in self.broker.person.call("pending") if one["target"] in ("user", "ci")):
                self.broker.connect(alias=asked["target"]).reply(asked["message_id"], self._text())
            self._log()
            self.broker.wait(0 if woken else 500)
            if (quiet_rounds := 0 if woken else quiet_rounds + 1) == 5:
                break
        assert (quiet_rounds, self.broker.person.call("pending")) == (5, [])
        assert [
            one for one in self._log() if one["status"] in ("queued", "offered") and one["recipient"] in NAMES
        ] == []

    def each_sender_has_heard_how(self):
        """By a notice that names it, by its entry among gathered answers, or by a final reply in its thread."""
        for request in (one for one in self.known.values() if one["sender"] in NAMES):
            if request.get("request") not in ("answered", "failed"):
                continue
            heard, replies = self.heard[request["sender"]], self._replies_to_sender_of(request)
            is_gathered = any(f"'re': '{request['text']}', '{key}'" in heard for key in ("error", "message_id"))
            was_withdrawn = any(reply["status"] == "abandoned" for reply in replies)
            is_told = f"{request['message_id']} to" in heard or any(reply["text"] in heard for reply in replies)
            assert is_told or is_gathered or was_withdrawn, request

    def _replies_to_sender_of(self, request):
        return [
            one
            for one in self.known.values()
            if one["thread_id"] == request["thread_id"] and one["position"] > request["position"]
            if request["sender"] != one["sender"] and one.get("outcome") != "working"
            if one.get("outcome") in (None, "done", "failed") or request.get("outcome") == "question"
        ]


TestTeam = Team.TestCase
TestTeam.settings = settings(max_examples=settings().max_examples // 4, stateful_step_count=30)


def test_the_machine_notices_a_promise_that_is_taken_for_an_answer(monkeypatch):
    monkeypatch.setitem(request_rules.REPLIES, "working", (Standing.ANSWERED, None))
    machine = Team()
    machine.ask_from_a_script("shop/web")
    machine.take_a_turn("shop/web", "working", None, "completed", inline=False, typed=False, background=False)
    with pytest.raises(AssertionError):
        machine.a_request_ends_once_and_a_waiter_succeeds_only_after_done()


def test_the_machine_notices_gathered_answers_that_never_come(monkeypatch):
    monkeypatch.setattr(requests, "gather", lambda broker: None)
    machine = Team()
    machine.begin_with_work("shop/web")
    with pytest.raises(AssertionError):
        machine.teardown()
