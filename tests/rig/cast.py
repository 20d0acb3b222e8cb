"""One agent of each real harness, and a way to put them all through the same scene at once."""

import itertools
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

from agent_exchange._broker.requests.reminders import REST_SECONDS
from agent_exchange._broker.upkeep import TICK_SECONDS

from .mcp_client import McpClient
from .model import Call
from .terminal import until
from .world import CHOSEN, World

PROMISED_SECONDS = 10
# Nothing shows that something will not happen, so this is how long AX is given to do it.
QUIET_SECONDS = REST_SECONDS + TICK_SECONDS + 1
_numbers = itertools.count(1)


class Cast:
    def __init__(self):
        self.world = world = World()
        self._alerts = world.root / "alerts"
        self._alerts.touch()
        world.configure(f"[limits]\nretry_seconds = 4\n[notify]\ncommand = 'cat >> {self._alerts}'\n")
        started = [world.expect(harness, harness).start() for harness in CHOSEN]
        self.actors = [Actor(self, agent.ready()) for agent in started]

    def play(self, scene, actors=None):
        """Most of a scene is waiting, so they all play it at once."""
        for actor in self.actors:
            actor.begin()
        with ThreadPoolExecutor() as pool:
            takes = {actor.name: pool.submit(scene, actor) for actor in (self.actors if actors is None else actors)}
        if failures := {name: take.exception() for name, take in takes.items() if take.exception()}:
            raise ExceptionGroup(f"failed on {', '.join(failures)}", list(failures.values()))

    def alerts(self, event):
        return [one for one in map(json.loads, self._alerts.read_text().splitlines()) if one["event"] == event]


def answer(message_id, text="the answer", outcome="done"):
    return Call("reply", {"message_id": message_id, "text": text, "outcome": outcome})


def reminded_of(letter):
    """The id that a reminder names, if this is one."""
    found = letter["sender"] == "ax" and re.match(r"Reminder: .*?(msg_\w+)", letter["text"])
    return found and found[1]


class Actor:
    """A real agent, with an asker and a worker of its own that the test plays."""

    def __init__(self, cast, agent):
        self.cast, self.world, self.agent, self.brain, self.name = cast, cast.world, agent, agent.brain, agent.name
        self.asker = McpClient.ready(self.world, f"{self.name}-asker")
        self.worker = McpClient.ready(self.world, f"{self.name}-worker")

    def begin(self):
        self.brain.habit, self.brain.failing, self.brain.ignores_wakes = None, None, False

    def ask(self, **options):
        return self.asker.send(self.name, f"request {next(_numbers)}", expect_reply=True, **options)

    def hear(self, client=None):
        """The next mail for the asker."""
        letter = (client := client or self.asker).wake(60)
        if not letter.get("expects_reply"):
            client.call("ack_message", message_id=letter["message_id"])
        return letter

    def hear_reason(self, request, since=None):
        """`since` is the end of the last turn, where that was not its last request of the model."""
        letter = self.hear()
        assert time.monotonic() - (since or self.brain.turns[-1].at) < PROMISED_SECONDS
        assert (letter["sender"], request in letter["text"]) == ("ax", True), letter
        return letter["text"]

    def hear_answer(self, request):
        letter = self.hear()
        assert (letter["sender"], letter.get("in_reply_to")) == (self.name, request), letter
        return letter["text"]

    def stays_quiet(self):
        until(
            lambda: self.agent.info()["state"] == "idle" and not self.agent.info()["backlog"] - self._ignored(), "rest"
        )
        self.is_left_alone()

    def is_left_alone(self):
        turns = len(self.brain.turns)
        time.sleep(QUIET_SECONDS)
        assert (len(self.brain.turns), self.asker.wakes.empty()) == (turns, True)

    def _ignored(self):
        mail = self.world.call("log", agent=self.name, statuses=["accepted"])
        return sum(entry["recipient"] == self.name and entry["message_id"] in self.brain.wakes for entry in mail)

    def has_ended(self, request, *, reminders):
        """With no task run twice, and no model request afterwards."""
        self.stays_quiet()
        assert self.world.events(request).count("reminded") in reminders
        assert [letter["message_id"] for letter in self.brain.letters].count(request) <= 1
        assert self.world.call("pending", name=self.name) == []
