"""The broker's real rules and store in this process, with a clock that the test moves and no sockets."""

import itertools
import json
import os

import msgspec

from agent_exchange._broker.context import Context, Peer
from agent_exchange._broker.exchange import Exchange
from agent_exchange._broker.store import Store
from agent_exchange._protocol.config import parse_config
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home
from agent_exchange._system.process import Process

_keys = itertools.count()


class Broker:
    def __init__(self, folder, now=1_800_000_000.0):
        self.home, self.now = Home.at(folder), now
        self.config = parse_config(b"", "")
        self.alerts, self.wakers_started = [], []
        self.alert, self.start_waker = self.alerts.append, self.wakers_started.append
        self._open()

    def _open(self):
        self.store = Store(self.home.mailbox)
        self.exchange = Exchange(Context(self.home, self.store, self.config, lambda: self.now, self))
        self.lines = {}
        self.person = self.connect()

    def restart(self):
        """As after SIGKILL: what was not committed is gone, and so is every connection."""
        self.store.database.close()
        self._open()

    def configure(self, text):
        self.config = self.exchange.context.config = parse_config(text.encode(), "config.toml")

    def connect(self, token=None, alias=None):
        line = Line(self, token)
        line.call("hello", wire=1, token=token, alias=alias)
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
        for peer, frame in self.exchange.commit():
            if line := self.lines.get(peer):
                line.hear(frame and json.loads(msgspec.json.encode(frame)))

    def wait(self, seconds, ticks=1):
        self.now += seconds
        for work in (*[self.exchange.upkeep.tick] * ticks, self.exchange.upkeep.chores):
            self.exchange.run(work)
            self.commit()

    def track(self, message):
        return self.person.call("track", message_id=message)

    def status(self, message):
        return self.track(message)["status"]

    def events(self, message):
        return [step["event"] for step in self.track(message)["events"]]

    def info(self, name):
        return next(agent for agent in self.person.call("agents", detail=True)["agents"] if agent["name"] == name)

    def notices(self, name):
        return [entry["text"] for entry in self.person.call("log", agent=name) if entry["sender"] == "ax"]


class Line:
    def __init__(self, broker, token):
        self.broker, self.token, self.peer = broker, token, Peer()
        self.answers, self.offers, self.pushes = [], [], []
        self.hung_up = False
        broker.lines[self.peer] = self

    def hear(self, frame):
        if frame is None:
            self.hung_up = True
        elif "push" not in frame:
            self.answers.append(frame)
        else:
            (self.offers if frame["push"] == "offer" else self.pushes).append(frame)

    def post(self, op, **fields):
        """A request whose commit is still to come."""
        defaults = {"send": "client_message_id", "reply": "client_message_id", "get": "key"}
        if op in defaults:
            fields.setdefault(defaults[op], f"key-{next(_keys)}")
        self.broker.exchange.receive(self.peer, json.dumps({"op": op, **fields}).encode())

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

    def lease(self):
        self.grant = self.call("lease")
        return self

    def show(self, conversation="first", **view):
        self.call("report", epoch=self.grant["epoch"], view={"conversation": conversation, "tools": True, **view})
        return self

    def receipt(self, outcome, attempt=None):
        self.call("receipt", epoch=self.grant["epoch"], attempt=attempt or self.offers[-1]["attempt"], outcome=outcome)

    def offered(self):
        return [offer["letter"]["message_id"] for offer in self.offers]

    def hang_up(self):
        del self.broker.lines[self.peer]
        self.broker.exchange.hang_up(self.peer)
        self.broker.commit()

    def reconnect(self):
        return self.broker.connect(self.token).lease()
