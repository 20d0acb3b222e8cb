"""A short storm on the real harnesses. The ledger holds each text that reached a model as new mail."""

import itertools
import random
import time
from collections import Counter
from contextlib import closing, suppress

import psutil

from agent_exchange._protocol.errors import AxError
from tests.rig.model import Call
from tests.rig.terminal import until
from tests.rig.world import World

from .ledger import Ledger

HARNESSES = ("claude", "codex", "grok", "opencode")
_SECONDS_BETWEEN_KILLS = 2


class RealStorm:
    def __init__(self, messages, kills, seed):
        self.ledger, self.killed, self.agent_count = Ledger(), Counter(), len(HARNESSES)
        self._messages, self._kills, self._random = messages, kills, random.Random(seed)

    def run(self):
        with closing(World()) as self._world:
            self._world.configure("[limits]\nsends_per_minute = 0\nretry_seconds = 4\n[notify]\nenabled = false\n")
            for agent in [self._world.expect(harness, harness).start() for harness in HARNESSES]:
                self._watch(agent.ready())
            each = self._messages // self._kills
            for number, name in zip(range(each * self._kills), itertools.cycle(HARNESSES)):
                self._send(name, number)
                time.sleep(self._random.uniform(0, 2 * _SECONDS_BETWEEN_KILLS / each))
                if number % each == each - 1:
                    self._kill()
            try:
                until(lambda: not self.ledger.verdict()["lost"], "end of the mail", 120)
            except TimeoutError:
                print(self._world.report())
            time.sleep(10)  # for a repeat to show itself
            return self.ledger.verdict()

    def _watch(self, agent):
        def note(letter):
            if letter["sender"] == "user":
                self.ledger.note_wake(agent.name, letter["text"])
            return []

        def fetch_again(turn):
            """As a model would, when its bridge was killed during the call."""
            unread = [message for message in agent.brain.wakes if not agent.brain.has_read(message)]
            if not unread or turn.last.kind != "result":
                return []
            time.sleep(1)
            return [Call("get_message", {"message_id": unread[0]})]

        agent.brain.habit, agent.brain.on_turn = note, fetch_again

    def _send(self, name, number):
        text = f"user {name} {number}"

        errors = []

        def is_confirmed():
            try:
                return self._world.send(name, text, client_message_id=f"key-{number}")
            except AxError as error:
                errors.append(error)

        try:
            until(is_confirmed, "confirmation of a send")
        except TimeoutError as error:
            print(self._world.report())
            raise error from errors[-1]
        self.ledger.confirmed.add(text)

    def _kill(self):
        """Claude Code's bridge is spared, as only the person can start it again."""
        kind = self._random.choice(["broker", "waker", "bridge"])
        with suppress(psutil.Error, IndexError):  # it has not come back yet
            victims = [one for one in self._world.ax_processes(f"_{kind}") if one.parent().name() != "claude"]
            self._random.choice(victims).kill()
            self.killed[f"{kind}s"] += 1
