"""The real waker, with a clock that the test moves, between a scripted broker and a scripted harness."""

import os
from unittest import mock

import pytest

from agent_exchange._harnesses.claude import _hooks
from agent_exchange._harnesses.claude.streamed import _FIRST_REQUEST, StreamedSession
from agent_exchange._system import process
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LaunchFolder, LaunchRecord
from agent_exchange._system.process import Process
from agent_exchange._waker.journal import Journal
from agent_exchange._waker.loop import Loop
from agent_exchange._waker.waker import Waker
from agent_exchange.adapter import (
    Command,
    Ending,
    Harness,
    Launch,
    Missing,
    Outcome,
    Result,
    Session,
    Unavailable,
)


class Scripted(Session):
    """Each attribute is what its method does next: an error to raise, or a result."""

    on_connect = None
    on_wake = Outcome.ACCEPTED
    on_interrupt = Result.DONE

    def __init__(self, launch, link):
        super().__init__(launch, link)
        self.woken, self.recalled, self.told, self.connections = [], [], [], 0

    def _act(self, script):
        if isinstance(script, Exception):
            raise script
        return script

    def connect(self):
        self.connections += 1
        self._act(self.on_connect)
        self.link.show(conversation="first", tools=True)

    def wake(self, wake):
        self.link.settle(wake.attempt, Outcome.PENDING, "a note")
        self.woken.append(wake.attempt)
        return self._act(self.on_wake)

    def recall(self, wake):
        self.recalled.append((wake.attempt, wake.note))
        return super().recall(wake)

    def tell(self, text):
        self.told.append(text)

    def interrupt(self):
        return self._act(self.on_interrupt)


class Fake(Harness):
    title = command = "Fake"
    tested = "1.0.0"
    commands = (Command.TELL, Command.INTERRUPT)

    def session(self, launch, link):
        return Scripted(launch, link)


class Bench:
    """It is the waker's lease and its clock."""

    def __init__(self, folder, harness=None):
        self.folder, self.now = folder, 0.0
        self.receipts, self.reports, self.results = [], [], []
        self.edits, self.warnings = [], []
        self.loop = Loop(lambda: self.now)
        self.waker = Waker(folder, harness or Fake(), self.loop, self)
        self.session = self.waker.session
        self.waker.start()

    def start(self, holder):
        pass

    def report(self, view, process, milestones):
        self.reports.append({**view, "milestones": milestones})

    def receipt(self, attempt, outcome):
        self.receipts.append((attempt, outcome))

    def done(self, order, result):
        self.results.append(result)

    def edited(self, paths):
        self.edits.append(paths)

    def warned(self, ids, given):
        self.warnings.append((ids, given, self.reports[-1]["state"]))

    def do(self, work=lambda: None):
        self.loop.post(work)
        while callback := self.loop.next(wait=False):
            self.waker.step(callback)
        return self

    def wait(self, seconds):
        for _ in range(round(seconds * 10)):
            self.now += 0.1
            self.do()

    def grant(self, epoch=1, **statuses):
        unsettled = [
            {"attempt": f"{message}.1", "conversation": "first", "epoch": 1, "status": status}
            for message, status in statuses.items()
        ]
        return self.do(lambda: self.waker.granted({"epoch": epoch, "conversation": "first", "unsettled": unsettled}))

    def push(self, **push):
        return self.do(lambda: self.waker.pushed(push))

    def offer(self, message="a", conversation="first", is_plain=False):
        letter = {"message_id": message, "sender": "api", "text": "a task"}
        return self.push(
            push="offer", attempt=f"{message}.1", conversation=conversation, epoch=1, letter=letter, is_plain=is_plain
        )

    def command(self, command, text="", dialog=""):
        return self.push(push="command", id=1, command=command, text=text, dialog=dialog)

    @property
    def problem(self):
        return self.reports[-1]["problem"]


@pytest.fixture
def folder(tmp_path):
    record = LaunchRecord("web", "fake", "", "/", "token", Process.of(os.getpid()), wrapped=True)
    return LaunchFolder.create(Home.at(tmp_path / "ax").launch_folder("abc"), record)


@pytest.fixture
def bench(folder):
    return Bench(folder).grant()


@pytest.mark.parametrize(
    ("script", "outcome"),
    [(Outcome.ACCEPTED, "accepted"), (ConnectionResetError(), "uncertain"), (Missing("a/call"), "declined")],
)
def test_a_wake_is_sent_once_and_its_outcome_is_never_a_guess(bench, script, outcome):
    bench.session.on_wake = script
    bench.offer().wait(5)
    assert (bench.session.woken, bench.receipts) == (["a.1"], [("a.1", outcome)])


def test_an_offer_for_a_conversation_that_has_left_the_screen_is_declined(bench):
    bench.offer(conversation="another")
    assert (bench.session.woken, bench.receipts) == ([], [("a.1", "declined")])


def test_after_a_declined_wake_it_asks_again_less_and_less_often(bench):
    pauses = []
    for number in range(8):
        bench.offer(f"m{number}", conversation="another")
        reports, began = len(bench.reports), bench.now
        while len(bench.reports) == reports:
            bench.wait(0.1)
        pauses.append(bench.now - began)
    assert (pauses == sorted(pauses), pauses[0] < 0.5, pauses[-1] > 4) == (True, True, True)


def test_a_successor_accounts_for_every_wake_and_repeats_none(bench, folder):
    bench.offer("taken")
    bench.session.on_wake = Outcome.PENDING
    bench.offer("sent")
    successor = Bench(folder).grant(epoch=2, taken="uncertain", sent="uncertain", unsent="uncertain")
    assert sorted(successor.receipts) == [("sent.1", "uncertain"), ("taken.1", "accepted"), ("unsent.1", "declined")]
    assert (sorted(successor.session.recalled), successor.session.woken) == (
        [("sent.1", "a note"), ("taken.1", "a note")],
        [],
    )


def test_wakes_that_the_broker_knows_to_be_accepted_cost_no_receipts(bench):
    for number in range(200):
        bench.offer(f"m{number}")
    bench.receipts.clear()
    bench.grant(epoch=2, **{f"m{number}": "accepted" for number in range(200)})
    assert (bench.receipts, len(bench.waker.wakes), bench.reports[-1]["tools"]) == ([], 200, True)


@pytest.mark.parametrize("failing_write", [0, 1], ids=["the entry", "the adapter's note"])
def test_no_wake_is_sent_that_the_journal_does_not_have(bench, monkeypatch, failing_write):
    record, writes = Journal.record, []

    def fail(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", fail)
        patch.setattr(
            Journal, "record", lambda *a: (fail if len(writes) >= failing_write else record)(*a) or writes.append(a)
        )
        bench.offer().wait(5)
        assert (bench.session.woken, bench.receipts) == ([], [("a.1", "declined")])
        assert "No space left" in bench.problem
    bench.wait(3)
    assert (bench.problem, bench.offer("b").session.woken) == ("", ["b.1"])


def test_a_journal_folder_that_cannot_be_used_is_named(folder):
    (wakers := folder.home.root / "wakers").mkdir()
    wakers.chmod(0o775)
    bench = Bench(folder).grant()
    assert "chmod 700" in bench.problem
    wakers.chmod(0o700)
    bench.wait(3)
    assert bench.offer().receipts == [("a.1", "accepted")]


def test_an_error_that_lasts_is_shown_and_logged_once(folder, capfd):
    bench = Bench(folder)
    bench.session.on_connect = PermissionError(13, "Permission denied")
    bench.grant().wait(5)
    assert bench.problem == ""
    bench.wait(10)
    assert "Permission denied" in bench.problem
    assert (capfd.readouterr().err.count("failed while reaching Fake"), bench.session.connections < 30) == (1, True)
    bench.session.on_connect = None
    bench.wait(2)
    assert (bench.problem, bench.reports[-1]["tools"]) == ("", True)


def test_a_harness_that_is_still_starting_is_no_problem(folder):
    bench = Bench(folder)
    bench.session.on_connect = Unavailable()
    bench.grant().wait(60)
    assert (bench.problem, bench.reports[-1]["tools"]) == ("", False)


def test_it_wakes_without_ps(folder, monkeypatch, capfd):
    def no_ps(*argv):
        raise FileNotFoundError(2, "No such file or directory", "ps")

    monkeypatch.setattr(process, "_output", no_ps)
    assert Bench(folder).grant().offer().receipts == [("a.1", "accepted")]
    assert "'ps'" in capfd.readouterr().err


def test_each_command_gets_one_result(bench):
    bench.command("tell", "a line").command("interrupt")
    bench.session.on_interrupt = None
    bench.command("interrupt").do(lambda: bench.waker.finish(Command.INTERRUPT, Result.DELAYED))
    bench.session.on_interrupt = ConnectionResetError()
    bench.command("interrupt").command("tell").command("of a later version")
    assert bench.results == ["done", "done", "delayed", "failed", "failed", "unsupported"]
    assert bench.session.told == ["a line"]


def test_edits_go_with_real_paths(bench, tmp_path):
    (tmp_path / "link").symlink_to("real")
    paths = ["link/a", str(tmp_path / "real/../real/a"), "", "nul\0", "long" * 2000, "odd\ud800"]
    bench.do(lambda: bench.waker.show(folder=str(tmp_path))).do(lambda: bench.waker.edited(paths))
    assert bench.edits == [[str(tmp_path / "real/a"), str(tmp_path / "odd?")]]


def test_a_warning_is_taken_once_or_else_given_back_after_the_turn(bench):
    bench.do(lambda: bench.waker.show(takes_warnings=True)).do(bench.waker.turn_started)
    bench.push(push="warn", warnings=[[1, "one"], [2, "two"]])
    assert (bench.waker.take_warnings(), bench.waker.take_warnings()) == ("one\ntwo", "")
    bench.push(push="warn", warnings=[[3, "three"]]).do(lambda: bench.waker.turn_ended(Ending.COMPLETED))
    assert bench.warnings == [([1, 2], True, "busy"), ([3], False, "idle")]


def test_a_headless_claude_gets_no_mail_before_it_has_answered_on_its_input(folder):
    link = mock.Mock()
    session = StreamedSession(Launch(folder.path), link)
    session.tools_listed()
    assert mock.call(tools=True) not in link.show.mock_calls
    session._handle({"type": "control_response", "response": {"request_id": _FIRST_REQUEST}})
    assert mock.call(tools=True) in link.show.mock_calls


@pytest.mark.parametrize("watch", [True, False])
def test_no_hook_asks_for_a_path_when_files_are_not_watched(folder, watch):
    folder.home.config.write_text(f"[files]\nwatch = {str(watch).lower()}")
    assert ("file_path" in str(_hooks(Launch(folder.path), has_terminal=True))) == watch
