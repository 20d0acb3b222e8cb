"""Between machines, on loopback: over a real sshd, and over a real hub with TLS. All of them share this one's cores."""

import time
from contextlib import ExitStack, contextmanager

import psutil

from tests.rig.hub import Hub
from tests.rig.sshd import Sshd
from tests.rig.terminal import until

from .footprint import cpu_seconds, megabytes
from .measuring import Row, in_turns, median, ms
from .transport import bridges, by_tool, ring_rate

_RING = 32
_FLEET = 20


def link(run):
    with run.sandbox() as laptop, run.sandbox() as devbox:
        Sshd(devbox).admit(laptop, "devbox")
        laptop.ax("link", "devbox", "--as", "laptop", "--share", "all")
        yield from _between(run, "a link", laptop, devbox, 3)


def hub(run):
    with run.sandbox() as host, run.sandbox() as laptop, run.sandbox() as devbox:
        server = Hub(host)
        server.join(laptop, "laptop"), server.join(devbox, "devbox")
        yield from _between(run, "a hub", laptop, devbox, 4)


def _agents_on(box, machine, names, seen_from):
    started = bridges(box, names)
    for bridge in started:
        bridge.address = f"{bridge.name}@{machine}"
    until(lambda: all(seen_from.info(bridge.address) for bridge in started), "news of the agents")
    return started


def _between(run, carrier, laptop, devbox, most):
    with run.sandbox() as alone:
        (sender,), (receiver,) = bridges(laptop, ["aaaa"]), _agents_on(devbox, "devbox", ["bbbb"], laptop)
        found = in_turns(
            run.samples(500), 0.1, near=by_tool(*bridges(alone, ["aaaa", "bbbb"])), far=by_tool(sender, receiver)
        )
    near, far = map(median, found.values())
    yield Row(
        f"{carrier}: send to wake", f"{ms(far)}; local {ms(near)}: {far / near:.1f}x", f"{most}x", far <= most * near
    )

    names = [f"agent{number}" for number in range(_RING // 2)]
    halves = _agents_on(laptop, "laptop", names, devbox), _agents_on(devbox, "devbox", names, laptop)
    ring, each = [bridge for pair in zip(*halves, strict=True) for bridge in pair], run.samples(200)
    with run.sandbox() as alone:
        rings = {"near": bridges(alone, [f"agent{number}" for number in range(_RING)]), "far": ring}
        rounds = {where: lambda _, one=one: ring_rate(one, each) for where, one in rings.items()}
        near, far = map(median, in_turns(3, 1, **rounds).values())
    figure = f"{far:,.0f} messages/s; local {near:,.0f}: {far / near:.2f}x"
    yield Row(f"{carrier}: {_RING} agents, to the acknowledgment", figure, "500", far >= 500)

    gateways = [*laptop.ax_processes("_gateway"), *devbox.ax_processes("_gateway"), *devbox.processes("--accept")]
    size = max(map(megabytes, gateways))
    yield Row(f"{carrier}: memory of a gateway, after that", f"{size:.1f} MB", "45 MB", size <= 45)
    time.sleep(20)  # for the last receipts, and the search index
    with _idling([laptop, devbox], gateways) as idle:
        time.sleep(run.samples(120))
    figure = f"{idle['writes']} files written, {max(idle['loads']):.3%} of a core"
    yield Row(f"{carrier}: an idle gateway", figure, "no writes", not idle["writes"])


@contextmanager
def _idling(boxes, processes):
    def counters():
        files = {path: path.stat().st_mtime_ns for box in boxes for path in box.state.rglob("*")}
        return time.monotonic(), files, [cpu_seconds(process) for process in processes]

    (began, files, used), found = counters(), {}
    yield found
    ended, later_files, later_used = counters()
    found["writes"] = len(later_files.items() - files.items())
    found["loads"] = [(late - early) / (ended - began) for early, late in zip(used, later_used, strict=True)]


def shares(run):
    """Processor time, which moves far less with the machine's load than a rate does."""
    names = [f"agent{number}" for number in range(_RING)]
    with run.sandbox() as box:
        yield _shares(run, "on one machine", bridges(box, names), [box])
    with run.sandbox() as host, run.sandbox() as laptop, run.sandbox() as devbox:
        server = Hub(host)
        server.join(laptop, "laptop"), server.join(devbox, "devbox")
        halves = _agents_on(laptop, "laptop", names[::2], devbox), _agents_on(devbox, "devbox", names[1::2], laptop)
        ring = [bridge for pair in zip(*halves, strict=True) for bridge in pair]
        gateways = [*laptop.ax_processes("_gateway"), *devbox.ax_processes("_gateway")]
        nats = [psutil.Process(server.servers[0].pid)]
        yield _shares(run, "through a hub", ring, [laptop, devbox], gateways=gateways, server=nats)


def _shares(run, where, ring, boxes, **others):
    brokers = [psutil.Process(box.broker_pid()) for box in boxes]
    groups = {"brokers": brokers, "bridges": [psutil.Process(one.process.pid) for one in ring], **others}
    before, each = {name: sum(map(cpu_seconds, group)) for name, group in groups.items()}, run.samples(200)
    ring_rate(ring, each)
    used = {name: (sum(map(cpu_seconds, group)) - before[name]) / each / len(ring) for name, group in groups.items()}
    return Row(f"processor time for a message {where}", ", ".join(f"{name} {ms(one)}" for name, one in used.items()))


def fleet(run):
    with ExitStack() as stack:
        server = Hub(stack.enter_context(run.sandbox()))
        boxes = {f"m{number}": stack.enter_context(run.sandbox()) for number in range(_FLEET)}
        for name, box in boxes.items():
            server.join(box, name)
        ring = [
            bridge
            for name, box in boxes.items()
            for bridge in _agents_on(box, name, ["agent"], boxes["m1" if name == "m0" else "m0"])
        ]
        for box in boxes.values():
            until(lambda box=box: sum(one["ready"] for one in box.call("agents")["agents"]) == _FLEET, "all agents")
        rate = ring_rate(ring, run.samples(200))
        yield Row(f"{_FLEET} machines on one hub, each writing to the next", f"{rate:,.0f} messages/s")
