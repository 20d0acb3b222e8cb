"""Headless agents on the real harnesses: `ax run`, a sleeper's wake, and a team that sleeps."""

import subprocess
import time

from tests.rig.terminal import until
from tests.rig.world import World

from .footprint import cpu_seconds, megabytes
from .measuring import UNLIMITED, Row, in_turns, median, text, timed

# The harness's own one-shot command, and the one that goes on with the last conversation in its folder.
_BARE = {
    "claude": (["claude", "-p"], ["claude", "-p", "--continue"]),
    "codex": (
        ["codex", "exec", "--skip-git-repo-check"],
        ["codex", "exec", "--skip-git-repo-check", "resume", "--last"],
    ),
}
_SLEEPERS = 20
_REST_SECONDS = 0.5


def _run_bare(agent, command, number):
    options = {"env": agent.world.env, "cwd": agent.workspace, "stdin": subprocess.DEVNULL, "capture_output": True}
    subprocess.run([*command, text(number)], check=True, **options)


def _beside_bare(what, found):
    bare, ax = (median(found[who][1:]) for who in ("bare", "ax"))  # the first fills caches, and starts the broker
    return Row(what, f"{ax:.2f} s; bare {bare:.2f} s: {ax - bare:+.2f} s, {ax / bare:.2f}x", "+0.5 s", ax <= bare + 0.5)


def _one_shot(run, harness):
    with run.sandbox(World) as world:
        agent, (one_shot, _) = world.expect(harness, "run", headless=True), _BARE[harness]
        found = in_turns(
            1 + run.samples(11),
            _REST_SECONDS,
            bare=lambda number: timed(lambda: _run_bare(agent, one_shot, number)),
            ax=lambda number: timed(lambda: world.ax("run", harness, text(number), cwd=agent.workspace)),
        )
    return _beside_bare(f"`ax run {harness}`, beside `{' '.join(one_shot[:2])}`", found)


def one_shots(run):
    """From the command to its exit."""
    return (_one_shot(run, harness) for harness in _BARE)


def _rousing(run, harness):
    with run.sandbox(World) as world:
        world.configure(UNLIMITED.replace("[limits]", "[limits]\nsleep_seconds = 0"))
        sleeper, other = world.launch(harness, "sleeper", headless=True), world.expect(harness, "other", headless=True)
        one_shot, resume = _BARE[harness]

        def to_request(agent, wake):
            before, began = len(agent.brain.turns), time.monotonic()
            wake()
            return agent.brain.turns[before].at - began

        def by_mail(number):
            message = world.send("sleeper", text(number))
            until(lambda: message in sleeper.brain.wakes, "wake")  # asking the broker would take the processor
            world.reach(message, "acknowledged")
            sleeper.reach("asleep")

        found = in_turns(
            1 + run.samples(11),
            _REST_SECONDS,
            bare=lambda number: to_request(other, lambda: _run_bare(other, resume if number else one_shot, number)),
            ax=lambda number: to_request(sleeper, lambda: by_mail(number)),
        )
    return _beside_bare(f"{harness}: a sleeper's wake, beside a bare resume", found)


def rousing(run):
    """To the model's first request."""
    return (_rousing(run, harness) for harness in _BARE)


def sleepers(run):
    with run.sandbox(World) as world:
        for number in range(_SLEEPERS):
            world.launch(list(_BARE)[number % len(_BARE)], f"member{number}", headless=True)
        until(lambda: len(world.leftovers()) == _SLEEPERS, "keepers on their own")
        time.sleep(5)
        keepers, (broker,), seconds = world.leftovers(), world.ax_processes("_broker"), run.samples(40)
        before = sum(map(cpu_seconds, keepers)), cpu_seconds(broker)
        time.sleep(seconds)
        used, load = sum(map(cpu_seconds, keepers)) - before[0], (cpu_seconds(broker) - before[1]) / seconds
        size, brokers = sum(map(megabytes, keepers)), megabytes(broker)
    figure = f"{size:.1f} MB, and the broker {brokers:.1f}"
    yield Row(f"{_SLEEPERS} sleepers: memory", figure, "100 MB", size + brokers < 100)
    figure = f"{used * 1000:.0f} ms in {seconds} s, and the broker {load:.3%} of a core"
    yield Row(f"{_SLEEPERS} sleepers: processor time", figure, "none", not used)
