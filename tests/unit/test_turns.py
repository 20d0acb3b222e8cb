"""The waker's rules for turns, interrupts and wakes, which are the same for every harness."""

import pytest

from agent_exchange._protocol.sessions import COMMAND_SECONDS
from agent_exchange.adapter import Cause, Ending, Outcome

from . import test_waker

folder = test_waker.folder


@pytest.fixture
def bench(folder):
    """Its harness confirms nothing at once, and `bench.trace` is what each look for a wake finds."""
    bench = test_waker.Bench(folder).grant()
    bench.session.on_interrupt, bench.trace, bench.looks = None, Outcome.PENDING, 0

    def find(wakes):
        bench.looks += 1
        for wake in wakes:
            bench.waker.found(wake.attempt, bench.trace)

    bench.session.find = find
    return bench


def tell(bench, method, *arguments, **options):
    return bench.do(lambda: getattr(bench.waker, method)(*arguments, **options))


def state(bench):
    return bench.reports[-1]["state"]


def endings(bench):
    return ["retrying" if one.get("retrying") else one["ending"] for one in bench.reports[-1]["milestones"]]


def outcomes(bench):
    return [outcome for _, outcome in bench.receipts]


def test_the_state_follows_turns_dialogs_and_other_work(bench):
    steps = [
        ("turn_started",),
        ("dialog", "a", True),
        ("dialog", "b", True),
        ("dialog", "a", False),
        ("work", "compaction", True),
        ("turn_ended", Ending.COMPLETED),
        ("work", "compaction", False),
    ]
    states = [state(tell(bench, *step)) for step in steps]
    assert states == ["busy", "waiting", "waiting", "waiting", "waiting", "busy", "idle"]


def test_no_report_is_idle_before_it_has_the_ending(bench):
    before = len(tell(bench, "turn_started").reports)
    tell(bench, "turn_stopped", Ending.INTERRUPTED).wait(1)
    tell(bench, "turn_ended", Ending.FAILED).wait(5)
    assert [len(report["milestones"]) for report in bench.reports[before:]] == [1, 1]
    assert (endings(bench), state(bench)) == (["failed"], "idle")


@pytest.mark.parametrize(("presumed", "reported"), [(Ending.INTERRUPTED, ["interrupted"]), (None, [])])
def test_a_turn_that_stops_and_never_says_why_ends_as_presumed(bench, presumed, reported):
    tell(tell(bench, "turn_started"), "turn_stopped", presumed).wait(2)
    assert (endings(bench), state(bench)) == (reported, "idle")


def test_an_ending_that_follows_the_next_start_leaves_that_turn_running(bench):
    tell(tell(bench, "turn_started", "one"), "turn_started", "two").command("interrupt")
    tell(bench, "turn_ended", Ending.COMPLETED, turn="one")
    assert (endings(bench), state(bench), bench.results) == (["completed"], "busy", [])


def test_another_conversation_has_none_of_the_last_ones_turn(bench):
    tell(tell(tell(bench, "turn_started"), "dialog", "a", True), "show", conversation="second")
    assert (endings(bench), state(bench)) == ([], "idle")


@pytest.mark.parametrize(("seconds", "reported"), [(7, ["completed"]), (30, ["retrying", "completed"])])
def test_only_long_retries_are_reported_and_never_as_the_turns_end(bench, seconds, reported):
    tell(bench, "turn_started")
    for _ in range(seconds):
        tell(bench, "turn_retrying", Cause.RATE_LIMIT, "slow down").wait(1)
    tell(bench, "model_answered").wait(30)
    assert state(bench) == "busy"
    assert endings(tell(bench, "turn_ended", Ending.COMPLETED)) == reported


@pytest.mark.parametrize(("ending", "result"), [(Ending.INTERRUPTED, "done"), (Ending.COMPLETED, "needless")])
def test_the_end_of_the_turn_is_the_result_of_an_interrupt(bench, ending, result):
    tell(tell(bench, "turn_started").command("interrupt"), "turn_ended", ending).wait(10)
    assert bench.results == [result]


def test_an_interrupt_that_ends_no_turn_fails_at_the_one_limit(bench):
    tell(bench, "turn_started").command("interrupt").wait(COMMAND_SECONDS - 0.5)
    assert bench.results == []
    bench.wait(1)
    assert bench.results == ["failed"]


@pytest.mark.parametrize(("ending", "last"), [(Ending.INTERRUPTED, "cancelled"), (Ending.COMPLETED, "accepted")])
def test_a_wake_is_cancelled_only_with_the_turn_that_has_it(bench, ending, last):
    tell(tell(bench.offer(), "turn_started"), "taken", "a.1")
    tell(tell(tell(bench, "turn_ended", ending), "turn_started"), "turn_ended", Ending.INTERRUPTED).wait(10)
    assert (outcomes(bench)[-1], bench.looks) == (last, 0)


@pytest.mark.parametrize(("receipt", "lost"), [(Outcome.PENDING, "declined"), (Outcome.ACCEPTED, "died")])
def test_a_wake_is_lost_only_when_two_looks_in_a_row_miss_it(bench, receipt, lost):
    bench.session.on_wake = receipt
    bench.offer().wait(0.5)
    for bench.trace in (Outcome.DECLINED, Outcome.PENDING, Outcome.DECLINED):
        bench.wait(2.1)
    assert (bench.looks, lost in outcomes(bench)) == (3, False)
    bench.wait(30)
    assert (bench.looks, outcomes(bench)[-1]) == (4, lost)


@pytest.mark.parametrize(("receipt", "last"), [(Outcome.PENDING, "uncertain"), (Outcome.ACCEPTED, "accepted")])
def test_a_wake_that_no_look_can_tell_of_is_never_repeated(bench, receipt, last):
    bench.session.on_wake, bench.trace = receipt, Outcome.UNCERTAIN
    bench.offer().wait(30)
    assert (outcomes(bench), bench.waker.untaken) == ([last], [])


def test_an_accepted_wake_is_not_looked_for_during_a_turn(bench):
    tell(bench, "turn_started").offer().wait(10)
    assert bench.looks == 0
    assert tell(bench, "turn_ended", Ending.INTERRUPTED).looks == 1


def test_only_a_wake_that_may_still_wait_is_dropped_once_its_message_is_read(bench):
    dropped = []
    bench.session.drop_stale = lambda: dropped.append(list(bench.waker.wakes))
    tell(bench.offer("a").offer("b"), "taken", "a.1")
    bench.push(push="released", attempt="a.1", by_id=True).push(push="released", attempt="b.1", by_id=True)
    assert dropped == [[]]


def test_with_no_queue_mail_waits_for_the_turn_and_urgent_mail_for_its_dialog(bench):
    bench.session.queues_wakes = False
    tell(bench, "show", steers=True).offer()
    steps = [("turn_started",), ("taken", "a.1"), ("dialog", "a", True), ("turn_ended", Ending.COMPLETED)]
    reports = [bench.reports[-1], *(tell(bench, *step).reports[-1] for step in steps)]
    assert [bool(report.get("deferred")) for report in reports] == [True, True, True, True, False]
    assert [report["steers"] for report in reports[:4]] == [False, True, True, False]


def test_with_no_queue_an_interrupt_waits_for_the_turn_that_a_wake_is_starting(bench):
    asked = []
    bench.session.queues_wakes, bench.session.interrupt = False, lambda: asked.append(bench.waker.turn)
    tell(bench.offer().command("interrupt"), "turn_started", "one")
    assert (asked, tell(bench, "turn_ended", Ending.INTERRUPTED).results) == (["one"], ["done"])


def ask(bench, detail="rm -r build", answerable=True):
    """Opens a dialog whose id in the harness is always the same, and returns AX's id for it."""
    return tell(bench, "dialog", "one", True, "Bash", detail, answerable).reports[-1]["dialog"]["id"]


@pytest.fixture
def answers(bench):
    bench.session.answer = lambda *answer: given.append(answer)
    return (given := [])


@pytest.mark.parametrize(("command", "denial"), [("approve", None), ("deny", "not now")])
def test_an_answer_is_given_once_and_counts_when_its_dialog_closes(bench, answers, command, denial):
    dialog = ask(bench)
    bench.command(command, denial or "", dialog).command(command, denial or "", dialog)
    tell(bench, "dialog", "one", False)
    assert (answers, bench.results, "dialog" in bench.reports[-1]) == ([("one", denial)], ["needless", "done"], False)


def test_an_answer_never_reaches_a_dialog_that_the_person_has_not_seen_whole(bench, answers):
    seen = ask(bench)
    assert ask(bench) == seen
    tell(bench, "dialog", "one", False)
    stale = [seen, ask(bench), ask(bench, "rm -r /"), ask(bench, "x" * 20_001)]
    for dialog in stale:
        bench.command("approve", dialog=dialog)
    assert (len(set(stale)), answers, bench.results) == (4, [], ["needless"] * 4)


def test_an_answer_that_closes_no_dialog_has_failed(bench, answers):
    bench.command("approve", dialog=ask(bench)).wait(COMMAND_SECONDS + 1)
    assert bench.results == ["failed"]


def test_last_words_are_the_end_of_the_last_turn_and_tokens_only_add_up(bench):
    for text in ("Looking.", "word " * 500 + "\nShall I tag it?"):
        tell(tell(tell(bench, "turn_started"), "said", text), "spent", {"input": 5, "cached": 2, "output": 1})
    assert "last_words" not in bench.reports[-1]
    report = tell(bench, "turn_ended", Ending.COMPLETED).reports[-1]
    assert (report["last_words"][-20:], len(report["last_words"])) == ("word Shall I tag it?", 401)
    assert report["meter"] | {"id": 0} == {"id": 0, "input": 10, "cached": 4, "output": 2}
    assert "last_words" not in tell(tell(bench, "turn_started"), "turn_ended", Ending.INTERRUPTED).reports[-1]


@pytest.mark.parametrize(("is_plain", "outcome"), [(True, "delivered"), (False, "accepted")])
def test_a_notice_that_came_whole_is_delivered_once_a_turn_has_it(bench, is_plain, outcome):
    bench.offer(is_plain=is_plain)
    assert outcomes(tell(tell(bench, "turn_started"), "taken", "a.1"))[-1] == outcome
