"""Many agents under a real broker, in any state. Each is a connection that holds a lease, and costs no process."""

import os

from agent_exchange._client import Client, Connection
from agent_exchange._protocol.operations import Done, Get, Hello, Lease, Reply, Report, Send
from agent_exchange._system.home import Home
from agent_exchange._system.release import VERSION

from .terminal import until


class Extra(Client):
    def __init__(self, box, name, harness="codex", role="", **view):
        token, self._process = os.urandom(8).hex(), box.placeholder()
        launch = {"launch": token, "token": token, "process": self._process, "role": role}
        box.call("enroll", name=name, harness=harness, workspace=str(box.home / "shop"), **launch)
        super().__init__(Home.at(box.state), token)
        self._box, self._name, self._lease = box, name, Connection(self.home)
        self._lease.call(Hello(VERSION, token=token))
        self._epoch = self._lease.call(Lease(["interrupt"]))["epoch"]
        box.on_close += [self.close, self._lease.close]
        self.show(**view)

    def show(self, state="idle", failure=None):
        milestones = [{"number": 1, "ending": "failed", "cause": failure}] if failure else []
        view = {"conversation": "first", "tools": True, "state": state}
        self._lease.write(Report(self._epoch, view, self._process, milestones))
        until(lambda: self._box.info(self._name).get("state") == state, f"state {state} of {self._name}")

    def send(self, target, text, **fields):
        return self.call(Send(target, text, **fields))

    def reply(self, message_id, text):
        return self.call(Reply(message_id, text))

    def get(self, message_id):
        return self.call(Get(message_id))

    def obey(self):
        """The next command that comes."""
        order = next(push for push in self._lease.pushes() if push["push"] == "command")
        self._lease.write(Done(self._epoch, order["id"], "done"))
        return order["command"]
