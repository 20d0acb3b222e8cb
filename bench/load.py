"""Thousands of open requests, and wide gathers. The figures are the processor time of a broker in this process."""

import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager

from tests.rig.exchange import Broker
from tests.rig.load import each_event, gather, open_requests

from .measuring import Row, ms

_LONGEST_SECONDS = 0.05


def load(run):
    for job, sizes in ((open_requests, (1000, 3000, 10_000)), (gather, (20, 200))):
        for size in sizes:
            for stage, events in _timed(job, size).items():
                total, longest = sum(events), max(events)
                figure = f"{ms(total)}, {ms(total / size)} for each; the longest event {ms(longest)}"
                yield Row(f"{job.__name__} of {size:,}: {stage}", figure, "50 ms", longest <= _LONGEST_SECONDS)


def _timed(job, size):
    stages, stage = defaultdict(list), None

    @contextmanager
    def measure():
        began = time.process_time()
        yield
        stages[stage].append(time.process_time() - began)

    with tempfile.TemporaryDirectory() as folder, closing((broker := Broker(folder)).mailbox.database):
        each_event(broker, measure)
        for stage in job(broker, size):
            stages[stage] = []
    del stages[None]
    return stages
