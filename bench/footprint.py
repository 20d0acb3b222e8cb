"""What AX costs while it does little: start-up, memory and idling."""

import subprocess
import time

import psutil

from tests.rig.costs import launch_bare
from tests.rig.processes import kill_together
from tests.rig.terminal import until
from tests.rig.world import World

from .measuring import COMPARED, Row, in_turns, median, ms, timed
from .transport import Bridge, bridges, exchange_in_a_ring

_MB = 1 << 20
_IMPORTS = "`import argparse, json, pathlib, socket, typing`"


def start_up(run):
    with run.sandbox() as box:
        box.ax("agents")
        Bridge(box, "first").next()
        (folder,) = box.state.glob("launches/*")

        def list_tools(*words):
            began = time.monotonic()
            with box.start(*words, bufsize=0) as bridge:
                bridge.stdin.write(b'{"id":1,"method":"initialize"}\n{"id":2,"method":"tools/list"}\n')
                assert b"send_message" in bridge.stdout.readline() + bridge.stdout.readline()
                elapsed = time.monotonic() - began
                bridge.communicate()
            return elapsed

        def by_python(code):
            command = [run.installation.scripts / "python", "-c", code]
            return lambda _: timed(lambda: subprocess.run(command, env=box.env, check=True))

        contenders = {
            "bare": by_python("pass"),
            "a bridge answers `tools/list`": lambda _: list_tools("_bridge", str(folder)),
            "`ax send`": lambda _: timed(lambda: box.ax("send", "user", "hello")),
            _IMPORTS: by_python(_IMPORTS.strip("`")),
            "`ax agents --json`": lambda _: timed(lambda: box.ax("agents", "--json")),
        }
        found = {what: median(samples) for what, samples in in_turns(run.samples(41), 0.02, **contenders).items()}
    python = found.pop("bare")
    for what, seconds in found.items():
        figure = f"{ms(seconds)}; `python -c pass` {ms(python)}: {seconds / python:.1f}x"
        most = {"`ax send`": 3, _IMPORTS: None}.get(what, 5)
        yield Row(f"start-up: {what}", figure, *((f"{most}x", seconds <= most * python) if most else ()))


def megabytes(process):
    return process.memory_info().rss / _MB


def memory(run):
    with run.sandbox() as box:
        ring = bridges(box, ["aaaa", "bbbb"])
        watched = {"broker": psutil.Process(box.broker_pid()), "bridge": psutil.Process(ring[0].process.pid)}
        sizes = []
        for _ in range(10):
            for _ in range(run.samples(50)):
                exchange_in_a_ring(ring, 100)
            sizes.append({what: megabytes(process) for what, process in watched.items()})
    count = run.samples(50) * 200
    for what, limit in (("broker", 35), ("bridge", 20)):
        first, last = sizes[0][what], sizes[-1][what]
        figure = f"{first:.1f} MB after {count:,} messages, {last:.1f} after {count * 10:,}"
        yield Row(f"memory of a {what}", figure, f"{limit} MB, flat", last <= min(limit, first + 1))


def idling(run):
    with run.sandbox(World) as world:
        agents = [world.launch(harness, harness) for harness in COMPARED]
        for agent in agents:
            agent.ask("hello")
        time.sleep(10)
        processes = world.ax_processes("_broker", "_bridge", "_waker")

        def counters():
            files = {path: path.stat().st_mtime_ns for path in world.state.rglob("*") if path.name != "backend.log"}
            return [cpu_seconds(process) for process in processes], files, sum(len(a.brain.turns) for a in agents)

        before, seconds = counters(), run.samples(120)
        time.sleep(seconds)
        after = counters()
        loads = [(late - early) / seconds for early, late in zip(before[0], after[0], strict=True)]
        for kind in ("broker", "bridge", "waker"):
            load = max(load for load, one in zip(loads, processes, strict=True) if one.cmdline()[5] == f"_{kind}")
            yield Row(f"idle: the busiest {kind}", f"{load:.3%} of a core", "0.1%", load < 0.001)
        writes, requests = len(after[1].items() - before[1].items()), after[2] - before[2]
        yield Row("idle: files written, model requests", f"{writes}, {requests}", "none", not writes + requests)

        for launch, harness in world.sql("SELECT launches.id, harness FROM launches JOIN agents ON agent = agents.id"):
            sizes = {p.cmdline()[5]: megabytes(p) for p in processes if p.cmdline()[6].endswith(launch)}
            figure = f"bridge {sizes['_bridge']:.1f} MB, with its waker {sum(sizes.values()):.1f}"
            yield Row(f"memory: {harness}", figure, "20, 45 MB", sizes["_bridge"] <= 20 and sum(sizes.values()) <= 45)

        kill_together(processes)
        world.ax("agents", "--json")
        back = timed(lambda: until(lambda: all(agent.info()["ready"] for agent in agents[1:]), "readiness"))
        yield Row("all AX processes killed: Codex, Grok and OpenCode ready again", f"{back:.1f} s", "5 s", back <= 5)


def plugins(run):
    """What AX costs inside each idle harness, beside a bare one that idles at the same time."""
    for harness in COMPARED:
        with run.sandbox(World) as named, run.sandbox(World) as bare:
            for agent in (named.launch(harness, "agent"), launch_bare(bare, harness)):
                agent.tell()
                until(lambda agent=agent: agent.brain.turns, "a first turn")
            time.sleep(20)
            groups = [set(one.leftovers()) - set(one.ax_processes("_bridge", "_waker")) for one in (named, bare)]
            before, seconds = [*map(_ticked_seconds, groups)], run.samples(120)
            time.sleep(seconds)
            ax, own = ((_ticked_seconds(group) - used) / seconds for group, used in zip(groups, before, strict=True))
        yield Row(f"idle: {harness} itself", f"{ax:.2%} of a core; bare {own:.2%}: {ax - own:+.2%}")


def _ticked_seconds(processes):
    """In ticks of 10 ms, and with the threads that have ended."""
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def cpu_seconds(process):
    """For a process whose threads last. Linux counts their time in nanoseconds."""
    if not psutil.LINUX:
        return _ticked_seconds([process])
    total = 0
    for thread in process.threads():
        with open(f"/proc/{process.pid}/task/{thread.id}/schedstat") as counts:
            total += int(counts.read().split()[0]) / 1e9
    return total
