"""The broker's real rules and store in this process, with a clock that the test moves and no sockets."""

import json
import os
import sqlite3
from contextlib import contextmanager
from unittest import mock

import msgspec

from agent_exchange._broker import core
from agent_exchange._broker.exchange import Exchange
from agent_exchange._broker.upkeep import Upkeep
from agent_exchange._mailbox import Mailbox
from agent_exchange._protocol.config import parse_config
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home
from agent_exchange._system.process import Process
from agent_exchange._system.release import VERSION

from .sandbox import with_key


class Broker:
    def __init__(self, folder, now=1_800_000_000.0):
        self.home, self.now = Home.at(folder), now
        self.config = parse_config(b"", "")
        self.alerts, self.processes_started = [], []
        self.start_process, self.condition_of = self.processes_started.append, Process.condition
        self._open()

    def alert(self, alert):
        self.alerts.append(alert._asdict())

    def look_into(self, folder, look, otherwise):
        return look(folder)

    def _open(self):
        self.mailbox = Mailbox(self.home.mailbox)
        self.core = core.Broker(self.home, self.mailbox, self.config, lambda: self.now, self)
        self.exchange = Exchange(self.core, stop=lambda: None, capacity=4096)
        self.upkeep = Upkeep(self.exchange)
        self.lines = {}
        self.person = self.connect()

    def restart(self):
        """As after SIGKILL: what was not committed is gone, and so is every connection."""
        self.mailbox.database.close()
        self._open()

    def configure(self, text):
        self.config = self.core.config = parse_config(text.encode(), "config.toml")

    def connect(self, token=None, alias=None):
        line = Line(self, token)
        line.call("hello", version=VERSION, token=token, alias=alias)
        return line

    def enroll(self, name, **fields):
        launch = os.urandom(6).hex()
        fields = {"harness": "codex", "workspace": "/project", "process": Process.of(os.getpid()), **fields}
        self.person.call("enroll", name=name, launch=launch, token=f"token-{launch}", **fields)
        return self.connect(f"token-{launch}")

    def launch(self, name, **fields):
        """An agent that is ready. Its one line serves as both its bridge and its waker."""
        return self.enroll(name, **fields).lease().show()

    def commit(self):
        for connection, frame in self.exchange.commit():
            if line := self.lines.get(connection):
                line.hear(json.loads(msgspec.json.encode(frame)))

    def wait(self, seconds, ticks=1):
        self.now += seconds
        for work in (*[self.upkeep.tick] * ticks, self.upkeep.chores):
            work()
            self.commit()

    def do_all_chores(self):
        while self.upkeep.chores():
            self.commit()
        self.commit()

    @contextmanager
    def failing_commits(self):
        error = sqlite3.OperationalError("database or disk is full")
        with mock.patch.object(self.mailbox.database, "commit", side_effect=error):
            yield

    def track(self, message):
        return self.person.call("track", message_id=message)

    def status(self, message):
        return self.track(message)["status"]

    def events(self, message):
        return [step["event"] for step in self.track(message)["events"]]

    def info(self, name):
        return next(agent for agent in self.person.call("agents", detail=True)["agents"] if agent["name"] == name)

    def notices(self, name):
        return [entry["text"] for entry in self.person.call("log", agent=name, limit=1000) if entry["sender"] == "ax"]


class Line:
    def __init__(self, broker, token):
        self.broker, self.token, self.connection = broker, token, core.Connection()
        self.answers, self.offers, self.pushes, self.milestones = [], [], [], []
        broker.lines[self.connection] = self

    def hear(self, frame):
        if "push" not in frame:
            self.answers.append(frame)
        else:
            (self.offers if frame["push"] == "offer" else self.pushes).append(frame)

    def post(self, op, **fields):
        """A request whose commit is still to come."""
        self.broker.exchange.receive(self.connection, json.dumps({"op": op, **with_key(op, fields)}).encode())

    def call(self, op, **fields):
        """None if the broker holds the answer back."""
        self.answers.clear()
        self.post(op, **fields)
        self.broker.commit()
        answer = self.answers.pop() if self.answers else {"ok": None}
        if "error" in answer:
            raise AxError(answer["error"], answer["message"])
        return answer["ok"]

    def refusal(self, op, **fields):
        try:
            result = self.call(op, **fields)
        except AxError as error:
            return error
        raise AssertionError(f"{op} was not refused: {result}")

    def send(self, target, text="a task", **fields):
        return self.call("send", target=target, text=text, **fields)["message_id"]

    def reply(self, message, text="an answer"):
        return self.call("reply", message_id=message, text=text)["message_id"]

    def lease(self, commands=("tell", "interrupt")):
        self.grant = self.call("lease", commands=commands)
        return self

    def show(self, conversation="first", **view):
        facts = {"milestones": self.milestones[-8:]}
        view = {"conversation": conversation, "tools": True, **view}
        self.call("report", epoch=self.grant["epoch"], view=view, **facts)
        return self

    def end_turn(self, ending="completed", **milestone):
        self.milestones.append(
            {"number": len(self.milestones) + 1, **({"ending": ending} if ending else {}), **milestone}
        )
        return self.show()

    def read(self):
        """Take the last wake, and fetch its message."""
        self.show(state="busy").receipt("accepted")
        return self.call("get", message_id=self.offered()[-1], by_tool=True)

    def receipt(self, outcome, attempt=None):
        self.call("receipt", epoch=self.grant["epoch"], attempt=attempt or self.offers[-1]["attempt"], outcome=outcome)

    def offered(self):
        return [offer["letter"]["message_id"] for offer in self.offers]

    def hang_up(self):
        del self.broker.lines[self.connection]
        self.broker.exchange.hang_up(self.connection)
        self.broker.commit()

    def reconnect(self):
        successor = self.broker.connect(self.token)
        successor.milestones = list(self.milestones)
        return successor.lease()
