"""A storm on headless agents that fall asleep after each task. The ledger is the file to which the tasks write."""

import random
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import pairwise

import psutil

from agent_exchange._protocol.errors import AxError
from tests.rig.sandbox import Sandbox
from tests.rig.terminal import until

_TEAM = """\
team = "shop"
[agents.solo]
harness = "scripted"
headless = true
[agents.pool]
harness = "scripted"
headless = true
count = 2
"""
_VICTIMS = {"brokers": "_broker", "keepers": "_keeper", "harnesses": "acp_agent.py"}
_RUNNING = 2


class SleepStorm:
    agent_count = 3

    def __init__(self, messages, kills, seed):
        self.killed, self.sent = Counter(), {}
        self._messages, self._kills, self._random = messages, kills, random.Random(seed)

    def run(self):
        with closing(Sandbox()) as self._box:
            self._box.add_scripted_harness()
            self._box.configure(f"[limits]\nsleep_seconds = 0\nrunning = {_RUNNING}\n[notify]\nenabled = false\n")
            (self._box.root / "ax.toml").write_text(_TEAM)
            (self._box.root / "ledger").touch()
            self._box.ax("up", "--yes")
            for number in range(self._messages):
                self._send(self._random.choice(["solo", "pool"]), number)
                if (number + 1) * self._kills // self._messages > self.killed.total():
                    self._kill([*_VICTIMS][self.killed.total() % len(_VICTIMS)])
                # The next comes as this one is answered, which is when its agent is being put to sleep.
                if self._random.random() < 0.6:
                    self._look_after()
                    time.sleep(self._random.uniform(0, 0.1))
            with suppress(TimeoutError):
                self._look_after()
            return self._verdict()

    def _call(self, op, **fields):
        def attempt():
            with suppress(AxError):  # the broker has just been killed
                return [self._box.call(op, **fields)]

        return until(attempt, f"an answer to {op}")[0]

    def _send(self, target, number):
        task = f"{target} {number}"
        text = f"sh echo {task} >> ledger"
        sent = self._call("send", target=f"shop/{target}", text=text, expect_reply=True, client_message_id=str(number))
        self.sent[sent["message_id"]] = task

    def _kill(self, victims):
        def attempt():
            with suppress(psutil.Error, IndexError):
                self._random.choice(self._box.processes(_VICTIMS[victims])).kill()
                return True
            if not self._call("pending"):  # so no harness is about to start
                self._call("send", target="shop/solo", text="wake up")
            self._bring_back()
            return False

        until(attempt, f"one of the {victims}")
        self.killed[victims] += 1

    def _bring_back(self):
        if any(one["state"] == "offline" for one in self._call("agents")["agents"]):
            self._box.run("up")

    def _look_after(self):
        """As the person would, until every request has ended."""

        def is_over():
            self._bring_back()
            for entry in self._call("log", statuses=["uncertain"]):
                has_run = self.sent.get(entry["message_id"]) in (None, *self._ledger())
                with suppress(AxError):  # its waker has found out meanwhile
                    self._box.call("resolve", message_id=entry["message_id"], action="abandon" if has_run else "retry")
            return not self._call("pending")

        until(is_over, "end of the requests", 120)

    def _ledger(self):
        return (self._box.root / "ledger").read_text().splitlines()

    def _verdict(self):
        """A kill can cut a task short after it was read. Its sender is then told that it failed."""
        runs = Counter(self._ledger())
        ends = {task: self._call("track", message_id=message).get("request") for message, task in self.sent.items()}
        in_turn = [int(task.split()[1]) for task in runs if task.startswith("solo")]
        return {
            "lost": sum(end == "open" or (end == "answered" and not runs[task]) for task, end in ends.items()),
            "run twice": sum(count > 1 for count in runs.values()),
            "out of order": sum(earlier > later for earlier, later in pairwise(in_turn)),
            "failed without a kill": max(sum(end != "answered" for end in ends.values()) - self.killed.total(), 0),
        }
