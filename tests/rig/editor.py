"""An agent with no harness, whose waker the test plays, so that it edits a file at a chosen moment."""

import os

from agent_exchange._client.connection import Connection
from agent_exchange._protocol.operations import Edited, Hello, Lease, Leave
from agent_exchange._system.home import Home
from agent_exchange._system.release import VERSION


class Editor:
    def __init__(self, box, name):
        launch = os.urandom(6).hex()
        facts = {"harness": "editor", "workspace": str(box.root), "process": box.placeholder()}
        box.call("enroll", name=name, launch=launch, token=launch, **facts)
        self.name, self._broker = name, Connection(Home.at(box.state))
        self._broker.call(Hello(VERSION, token=launch))
        self._epoch = self._broker.call(Lease())["epoch"]

    def edit(self, path):
        self._broker.call(Edited(self._epoch, [os.path.realpath(path)]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._broker:
            self._broker.call(Leave())
