"""What the benchmarks share."""

import os
import statistics
import time
from contextlib import contextmanager
from typing import NamedTuple

from tests.rig.costs import TEXT_WITH_WAKE
from tests.rig.installation import Installation
from tests.rig.sandbox import Sandbox

KIB = "The quick brown fox jumps over the lazy dog, and then reviews the pull request. " * 13
UNLIMITED = "[limits]\nsends_per_minute = 0\n[notify]\nenabled = false\n"
COMPARED = ("claude", "codex", "grok", "opencode")
# What a row is called, the harness, and what is added to AX's settings.
SETUPS = [*((name, name, "") for name in COMPARED), ("codex, text_with_wake", "codex", TEXT_WITH_WAKE)]
median = statistics.median


class Row(NamedTuple):
    what: str
    figure: str
    target: str = ""
    met: bool | None = None

    def __str__(self):
        return (
            f"| {self.what} | {self.figure} | {self.target} | {({True: 'met', False: 'missed', None: ''})[self.met]} |"
        )


class Run(NamedTuple):
    installation: Installation
    share: float  # of the full number of samples

    def samples(self, full):
        return max(3, round(full * self.share))

    @contextmanager
    def sandbox(self, kind=Sandbox):
        box = kind(scripts=self.installation.scripts)
        box.configure(UNLIMITED)
        try:
            yield box
        finally:
            box.close()


def text(number):
    return f"{number:07} {KIB}"[:1024]


def p99(samples):
    return statistics.quantiles(samples, n=100, method="inclusive")[98]


def ms(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def in_turns(count, pause, **contenders):
    """Each contender's samples. They take turns, so that a slow moment of the machine falls on all alike."""
    samples = {name: [] for name in contenders}
    os.sync()
    for number in range(count):
        for name, sample in contenders.items():
            time.sleep(pause)
            samples[name].append(sample(number))
    return samples
