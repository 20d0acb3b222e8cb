"""This copy beside the last release, in one run."""

import compileall
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.rig.installation import CHECKOUT, LAST_RELEASE, RELEASES, Installation, check_out

from .footprint import cpu_seconds, megabytes
from .measuring import Row, in_turns, median, ms, timed
from .transport import CROWD, bridges, by_tool, fill, ring_rate


@contextmanager
def _last_release():
    """Its installation, and its source."""
    with tempfile.TemporaryDirectory() as folder:
        source = check_out(RELEASES[LAST_RELEASE], Path(folder) / "source")
        released = Installation(Path(folder) / "env", source)
        compileall.compile_dir(released.package, quiet=1)
        yield released, source


def counts(run):
    def count(installation, source):
        command = [installation.scripts / "python", "-P", Path(__file__).with_name("counting.py")]
        return json.loads(subprocess.check_output(command, env={"PYTHONPATH": source}))

    with _last_release() as released:
        now, then = count(run.installation, CHECKOUT), count(*released)
    for what in now:
        figure = f"{now[what]:.0f}; {LAST_RELEASE} {then[what]:.0f}: {now[what] / then[what]:.2f}x"
        yield Row(f"beside the release: {what} for one message", figure, "1x", now[what] <= then[what])


def release(run):
    with _last_release() as (released, _), ExitStack() as stack:
        boxes = [stack.enter_context(one.sandbox()) for one in (run, run._replace(installation=released))]

        def row(what, now, then, show, *, more_is_better=False):
            figure = f"{show(now)}; {LAST_RELEASE} {show(then)}" + (f": {now / then:.2f}x" if then else "")
            return Row(f"beside the release: {what}", figure, "1x", now >= then if more_is_better else now <= then)

        def sampled(count, pause, samplers):
            return map(median, in_turns(count, pause, now=samplers[0], then=samplers[1]).values())

        pairs = [by_tool(*bridges(box, ["aaaa", "bbbb"])) for box in boxes]
        yield row("send to wake", *sampled(run.samples(1000), 0.1, pairs), ms)
        sends = [lambda _, box=box: timed(lambda: box.ax("send", "user", "hello")) for box in boxes]
        yield row("`ax send`", *sampled(run.samples(101), 0.02, sends), ms)
        rings = [bridges(box, CROWD) for box in boxes]
        rates = sampled(7, 1, [lambda _, ring=ring: ring_rate(ring, run.samples(300)) for ring in rings])
        yield row("throughput", *rates, "{:,.0f} messages/s".format, more_is_better=True)
        brokers = [psutil.Process(box.broker_pid()) for box in boxes]
        yield row("memory of the broker", *map(megabytes, brokers), "{:.1f} MB".format)
        sizes = [megabytes(psutil.Process(ring[0].process.pid)) for ring in rings]
        yield row("memory of a bridge", *sizes, "{:.1f} MB".format)
        time.sleep(20)  # for the search index
        before, seconds = [*map(cpu_seconds, brokers)], run.samples(120)
        time.sleep(seconds)
        loads = [(cpu_seconds(broker) - used) / seconds for broker, used in zip(brokers, before, strict=True)]
        yield row("the idle broker", *loads, "{:.3%} of a core".format)

        stack.close()
        boxes = [stack.enter_context(one.sandbox()) for one in (run, run._replace(installation=released))]
        for box in boxes:
            fill(box, count := run.samples(1_000_000))
        searches = [lambda _, box=box: timed(lambda: box.ax("log", "--json", "fox")) for box in boxes]
        yield row(f"`ax log` with a search, {count:,} stored", *sampled(run.samples(41), 0, searches), ms)
        pairs = [by_tool(*bridges(box, ["aaaa", "bbbb"])) for box in boxes]
        yield row(f"send to wake, {count:,} stored", *sampled(run.samples(300), 0.1, pairs), ms)
