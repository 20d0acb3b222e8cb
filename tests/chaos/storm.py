"""One run: agents that send, and read promptly, late or never; a killer; and a person who looks at uncertain mail."""

import compileall
import os
import random
import signal
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from agent_exchange._protocol.errors import AxError
from tests.rig.installation import Installation
from tests.rig.mcp_client import McpClient
from tests.rig.sandbox import Sandbox

from .ledger import Ledger

_PASSING = ("outcome_unknown", "broker_unavailable")
# Each takes one safeguard out of a copy of AX, to show that the ledger would notice: module, old text, new text.
MUTATIONS = {
    "barrier": (
        "_broker/agents/wakers.py",
        "    unsettled = [\n",
        "    from ..mail.delivery import Event, advance\n"
        "    for message in broker.messages.waiting(agent.id, IN_FLIGHT):\n"
        "        advance(broker, message, Event.WAKE_DIED)\n"
        "    unsettled = [\n",
    ),
    "confirmation": (
        "_broker/links/streams.py",
        "    return envelopes.encode(Parcel(",
        "    broker.machines.confirm(machine.name, batch[-1].number if batch else previous)\n"
        "    return envelopes.encode(Parcel(",
    ),
    "receipts": ("_broker/mail/wakes.py", "in rules.RECEIPT_EVENTS[call.outcome]:", "in [Event.UNCERTAIN]:"),
    "commit": (
        "_broker/transactions.py",
        "            if not failure:\n",
        "            if not failure and batch.agents_changed:\n",
    ),
}
# Of every four agents, one reads each message late and one never reads after its first.
_PROMPT, _LAGGING, _DEAF = "prompt", "lagging", "deaf"
_HABITS = (_PROMPT, _LAGGING, _PROMPT, _DEAF)
_LAG_MESSAGES = 50


class Agent:
    def __init__(self, box, ledger, name, habit=_PROMPT, machine=""):
        self.box, self.ledger, self.name, self.habit = box, ledger, name, habit
        self.address = f"{name}@{machine}" if machine else name
        self._unread, self._behind = SimpleQueue(), deque()
        self._attach()
        threading.Thread(target=self._acknowledge, daemon=True).start()

    def _attach(self):
        self._proof_due = True
        self.bridge = McpClient.attach(self.box, self.name, on_wake=self._woken)

    def _woken(self, letter):
        if letter["sender"] != "ax":
            self.ledger.note_wake(self.name, letter["text"])
        # A new bridge sends no second wake until its model has shown that the Channel works.
        if self.habit == _PROMPT or self._proof_due:
            self._proof_due = False
            self._unread.put(letter["message_id"])
        elif self.habit == _LAGGING:
            self._behind.append(letter["message_id"])
            if len(self._behind) > _LAG_MESSAGES:
                self._unread.put(self._behind.popleft())

    def _acknowledge(self):
        while message := self._unread.get():
            time.sleep(random.random() / 20)  # a model takes its time, and meanwhile the wake is out
            with suppress(AxError):  # mail that a broken AX has lost
                self.call("ack_message", message_id=message)

    def call(self, tool, **arguments):
        while self.bridge:
            try:
                return self.bridge.call(tool, **arguments)
            except (ConnectionError, ValueError):
                time.sleep(0.05)
            except AxError as error:
                if error.code not in _PASSING:
                    raise
        return None

    def kill_and_relaunch(self):
        self.bridge.close(kill=True)
        self._attach()

    def stop(self):
        self.bridge = None
        self._unread.put(None)


class Storm:
    quiet_seconds = 12  # without a wake, after which what is missing counts as lost

    def __init__(self, folder, mutation=None, *, messages, agents, kills, seed):
        self.messages, self.agent_count, self.kills, self.seed = messages, agents, kills, seed
        self.folder, self.mutation, self.ledger = Path(folder), mutation, Ledger()
        self.boxes, self.killed = [], Counter()
        self.uncertain = set()
        self.proofs_repeated = 0
        self.agents = []
        self._is_recovering = False

    def run(self):
        try:
            self._set_up()
            with ThreadPoolExecutor(self.agent_count) as pool:
                senders = [pool.submit(self._send_all, index) for index in range(self.agent_count)]
                try:
                    self._kill_all(senders)
                finally:
                    self.kills = 0  # so that no sender waits for a kill
                for sender in senders:
                    sender.result()
            self._drain()
            return self.ledger.verdict() | {"uncertain without a kill": self._needless_doubts()}
        finally:
            for agent in self.agents:
                agent.stop()
            for box in self.boxes:
                box.close()

    def _new_box(self, clock_shift=0):
        installation = Installation(self.folder / str(len(self.boxes)))
        if self.mutation:
            installation.change(*MUTATIONS[self.mutation])
        if clock_shift:
            installation.shift_clock(clock_shift)
        compileall.compile_dir(installation.package, quiet=1)
        self.boxes.append(box := Sandbox(installation.scripts))
        box.configure("[limits]\nsends_per_minute = 0\nbacklog = 1000000\n[notify]\nenabled = false\n")
        return box

    def _set_up(self):
        box = self._new_box()
        for number in range(self.agent_count):
            self.agents.append(Agent(box, self.ledger, f"agent{number}", _HABITS[number % len(_HABITS)]))

    def _targets_of(self, sender):
        return [agent for agent in self.agents if agent is not sender]

    def _kill_is_due(self, lead=0):
        done = sum(self.killed.values())
        return done < self.kills and len(self.ledger.confirmed) >= (done + 0.5 + lead) * self.messages / self.kills

    def _send_all(self, index):
        sender, choices = self.agents[index], random.Random(f"{self.seed} {index}")
        for number in range(index, self.messages, self.agent_count):
            # So that every kill falls among live traffic, and some mail is sent while it is being made good.
            while self._kill_is_due(lead=-0.5 if self._is_recovering else 0.9):
                time.sleep(0.005)
            target = choices.choice(self._targets_of(sender))
            text = f"{sender.name} {target.name} {number}"
            sender.call("send_message", target=target.address, text=text, client_message_id=text)
            self.ledger.confirmed.add(text)

    def _kill_all(self, senders):
        choices = random.Random(self.seed)
        while (done := sum(self.killed.values())) < self.kills:
            if not self._kill_is_due():
                if all(sender.done() for sender in senders):
                    return
                time.sleep(0.001)
            elif victims := self._kill_one(done, choices):
                self.killed[victims] += 1
                self._is_recovering = True
                self._wait_for_recovery()
                self._is_recovering = False

    def _wait_for_recovery(self):
        pass

    def _kill_one(self, number, choices):
        """Returns what kind of thing it was, or None if that was not there just now."""
        if number % 2:
            choices.choice(self.agents).kill_and_relaunch()
            return "bridges"
        return self._kill_broker(self.boxes[0])

    def _kill_broker(self, box):
        if not (pid := box.broker_pid()):
            return None
        os.kill(pid, signal.SIGKILL)
        return "brokers"

    def _needless_doubts(self):
        """A kill can leave one wake in doubt. Without a bound, the person would make up for any fault."""
        return max(len(self.uncertain) - self.killed.total(), 0)

    def _drain(self):
        boxes = {agent.box for agent in self.agents}
        seen, changed_at = 0, time.monotonic()
        while time.monotonic() - changed_at < self.quiet_seconds and not self._needless_doubts():
            if not any(box.call("log", statuses=["queued", "offered", "uncertain"], limit=1) for box in boxes):
                time.sleep(0.5)  # for the last wakes to be read from their pipes
                return
            for box in boxes:
                self._look_after(box, time.monotonic() - changed_at)
            if self.ledger.woken() > seen:
                seen, changed_at = self.ledger.woken(), time.monotonic()
            time.sleep(0.2)

    def _look_after(self, box, quiet_for):
        """As the person would, look at the recipient of each uncertain message, and say whether it came."""
        agents = {agent.name: agent for agent in self.agents}
        for entry in box.call("log", statuses=["uncertain"]):
            if quiet_for > 2 and entry["recipient"] in agents:
                self.uncertain.add(entry["message_id"])
                action = "abandon" if entry["sender"] == "ax" or self.ledger.has_woken(entry["text"]) else "retry"
                box.call("resolve", message_id=entry["message_id"], action=action)
        # A broker that is killed can take the Channel's proof with it. A deaf agent then has to give another.
        for entry in box.call("log", statuses=["offered"]):
            if quiet_for > 1 and entry["recipient"] in agents and self.ledger.has_woken(entry["text"]):
                agents[entry["recipient"]].call("ack_message", message_id=entry["message_id"])
                self.proofs_repeated += 1
