"""Work grows in step with the load, and no event takes much of it at once. It is counted, and never timed."""

import sys
from collections import defaultdict
from contextlib import closing, contextmanager
from itertools import chain

from tests.rig.exchange import Broker
from tests.rig.load import UNLIMITED, each_event, gather, open_requests


def counted(folder, job, size):
    """By stage, the Python calls and SQLite's instructions of each event."""
    stages, stage, counts = defaultdict(list), None, [0, 0]

    def count_call(frame, event, argument):
        counts[0] += "agent_exchange" in frame.f_code.co_filename  # the garbage collector makes calls too

    def count_instructions():
        counts[1] += 10

    @contextmanager
    def measure():
        counts[:] = 0, 0
        earlier = sys.gettrace()
        sys.settrace(count_call if stage else earlier)
        yield
        sys.settrace(earlier)
        stages[stage].append(tuple(counts))

    with closing((broker := Broker(folder / str(size))).mailbox.database) as database:
        database.connection.set_progress_handler(count_instructions, 10)
        each_event(broker, measure)
        for stage in job(broker, size):
            stages[stage] = []
    del stages[None]
    return stages


def totals(events, size):
    return [sum(column) / size for column in zip(*events, strict=True)]


def test_an_exit_and_reading_are_linear_and_come_in_slices(tmp_path):
    few, many = counted(tmp_path, open_requests, 100), counted(tmp_path, open_requests, 600)
    for stage in few:
        pairs = zip(totals(few[stage], 100), totals(many[stage], 600), strict=True)
        assert all(large < 1.2 * small for small, large in pairs), stage
        assert max(many[stage])[0] < 1.2 * max(few[stage])[0], stage


def test_a_wide_gather_costs_as_much_for_each_answer_as_a_narrow_one(tmp_path):
    few, many = (chain(*counted(tmp_path, gather, size).values()) for size in (20, 200))
    assert totals(many, 200)[0] < 1.3 * totals(few, 20)[0]


def test_an_exit_is_told_for_every_request_though_the_broker_is_killed_meanwhile(broker, api):
    broker.configure(UNLIMITED)
    worker = broker.enroll("worker")
    asked = [api.send("worker", f"task {number}", expect_reply=True) for number in range(120)]
    worker.call("leave")
    broker.wait(0)
    broker.person.call("cancel", message_id=asked[-1])
    broker.restart()
    broker.do_all_chores()
    assert [broker.events(message).count("exited") for message in asked] == [1] * 119 + [0]
    assert all(message in " ".join(broker.notices("api")) for message in asked[:-1])


def test_a_model_is_named_only_some_of_many_other_recipients(broker):
    first, *_ = (broker.launch(f"peer{number}") for number in range(33))
    program = broker.enroll("program", pulls=True)
    broker.person.call("send", target=",".join([*(f"peer{number}" for number in range(33)), "program"]), text="x")
    assert (len((letter := first.read())["also_to"]), letter["also_to_more"]) == (30, 3)
    assert len(program.call("get")["also_to"]) == 33
