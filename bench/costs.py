"""What a job costs in model requests, turns and bytes. Each model does just what its own tool's instructions say."""

import json
import re
import shlex
import time

from tests.rig.brain import Gate
from tests.rig.costs import (
    MOST_BYTES,
    PILE,
    gathered_question,
    launch_bare,
    pile_up,
    question_and_answer,
    second_request,
    thrifty,
)
from tests.rig.model import Shell
from tests.rig.terminal import until
from tests.rig.world import World

from .hcom import Hcom
from .measuring import COMPARED, SETUPS, UNLIMITED, Row

_QUIET_SECONDS = 6  # hcom takes 2 s to wake Codex
_ALONE = ("copilot", "qwen", "kilo", "pi")  # with no figure of hcom's beside them


class HcomPeer:
    """A real harness under hcom. The other parties are names that send by its command."""

    def __init__(self, world, harness):
        self._hcom, self._agent, self._answered = Hcom(world), world.expect(harness, "agent"), set()
        self._brain = self._agent.brain
        self._brain.on_turn = self._answer_requests
        self._hcom.launch(self._agent)
        (self._name,) = self._hcom.names()
        assert self._hcom.run("start", "--as", "asker")

    def _answer_requests(self, turn):
        heard = "\n".join(item.text for item in turn.items if item.kind != "call")
        fresh = set(re.findall(r"\[request #(\d+)\] asker", heard)) - self._answered
        self._answered |= fresh
        words = ["hcom", "send", "@asker", "--intent", "inform", "--name", self._name, "--reply-to"] if fresh else []
        return [Shell(shlex.join([*words, number, "--", "Port 80."])) for number in fresh]

    def _send(self, intent, text):
        assert self._hcom.run("send", f"@{self._name}", "--name", "asker", "--intent", intent, "--quiet", "--", text)

    def _cost(self, intent, texts, *, pause=0, after=lambda: None):
        """The model's requests and turns, until it has had all these texts."""
        requests, turns = len(self._brain.turns), self._brain.turns_ended
        for text in texts:
            self._send(intent, text)
            time.sleep(pause)
        after()
        until(lambda: self._brain.turns and all(text in self._agent.conversation() for text in texts), "the texts")
        time.sleep(_QUIET_SECONDS)
        return len(self._brain.turns) - requests, self._brain.turns_ended - turns

    def question_and_answer(self):
        """It plays both parts, one after the other."""
        answering, _ = self._cost("request", ["Which port?"])
        assert b"Port 80." in self._hcom.listen("asker", 5).communicate()[0], self._agent.conversation()[-1500:]
        return answering + self._cost("inform", ["It is port 80."])[0]

    def pile_up(self):
        self._agent.tell(gate := Gate())
        assert gate.reached.wait(60)
        return self._cost("inform", [f"News number {number}." for number in range(PILE)], after=gate.open)[1]

    def three_answers(self):
        """hcom has no gathering. They come further apart than a wake takes."""
        return self._cost("inform", [f"Port {number}!" for number in range(3)], pause=4)[1]


def requests(run):
    peers = dict.fromkeys(_ALONE, (None,) * 3)
    for label, harness, settings in [*SETUPS, *((name, name, "") for name in _ALONE)]:
        if harness not in peers:
            with run.sandbox(World) as world:
                peer = HcomPeer(world, harness)
                peers[harness] = peer.question_and_answer(), peer.pile_up(), peer.three_answers()
        with run.sandbox(World) as world:
            world.configure(UNLIMITED + settings)
            asker, answerer = thrifty(world, harness, "asker", "answerer")
            own = question_and_answer(asker, answerer), pile_up(answerer), gathered_question(asker)
        jobs = {
            "requests for a question and its answer": 3 if harness == "claude" or settings else 5,
            f"turns for {PILE} messages that piled up": 2,
            "wakes for the answers of three peers": 1,
        }
        for (job, most), ax, hcom in zip(jobs.items(), own, peers[harness], strict=True):
            yield Row(f"{label}: {job}", f"{ax}; hcom {hcom}" if hcom else str(ax), str(most), ax <= most)


def context(run):
    for harness in (*COMPARED, *_ALONE):
        with run.sandbox(World) as world:
            bare = second_request(launch_bare(world, harness))
        with run.sandbox(World) as world:
            ax = second_request(world.launch(harness, "agent")) - bare
        what, size = f"{harness}: bytes added to a request", f"the bare request has {bare:,}"
        if harness in _ALONE:
            yield Row(what, f"{ax:,}; {size}", "3,400", ax <= MOST_BYTES)
            continue
        with run.sandbox(World) as world:
            Hcom(world).launch(agent := world.expect(harness, "agent"))
            hcom = second_request(agent) - bare
            is_instructed = "<hcom_system_context>" in json.dumps(agent.brain.turns[-1].raw)
        if is_instructed:
            figure = f"{ax:,}; hcom {hcom:,}: {ax / hcom:.2f}x; {size}"
            yield Row(what, figure, "0.5x, 3,400", ax <= min(hcom / 2, MOST_BYTES))
        else:
            yield Row(what, f"{ax:,}; hcom's instructions did not reach the model; {size}", "3,400", ax <= MOST_BYTES)
