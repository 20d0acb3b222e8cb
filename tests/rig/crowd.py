"""Many agents under a real broker, in any state. Each is a connection that holds a lease, and costs no process."""

import os
import time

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

    def show(self, state="idle", failure=None, **more):
        milestones = [{"number": time.time_ns() // 1000, "ending": "failed", "cause": failure}] if failure else []
        milestones += [{"number": time.time_ns() // 1000, "ending": "completed"}] if "meter" in more else []
        view = {"conversation": "first", "tools": True, "state": state, **more}
        self._lease.write(Report(self._epoch, view, self._process, milestones))
        state = "failed" if failure else state
        until(lambda: self._box.info(self._name).get("state") == state, f"state {state} of {self._name}")

    def send(self, target, text, **fields):
        return self.call(Send(target, text, **fields))

    def reply(self, message_id, text, outcome=None):
        return self.call(Reply(message_id, text, outcome))

    def get(self, message_id):
        return self.call(Get(message_id))

    def obey(self):
        """The next command that comes."""
        order = next(push for push in self._lease.pushes() if push["push"] == "command")
        self._lease.write(Done(self._epoch, order["id"], "done"))
        return " ".join(filter(None, (order["command"], order["dialog"], order["text"])))


MIGRATION = {"id": "dlg_0123456789ab", "tool": "Bash", "detail": "alembic upgrade head", "answerable": True}
_MEMBERS = {
    "lead": ("claude", "Plans the work"),
    "api": ("codex", "Owns the HTTP API"),
    "web": ("opencode", "Owns the front end"),
    "db": ("claude", "Owns the schema"),
    "docs": ("grok", "Writes the manual"),
    "reviewer": ("codex", "Reviews changes"),
}
_TASKS = [  # for whom, what, and the reply with its outcome
    ("reviewer", "Review the refund branch", "Two small notes, both fixed.", "done"),
    ("docs", "Describe the new refund flow", "It is in docs/refunds.md.", "done"),
    ("web", "Upgrade the payment widget", "Version 5 needs a licence key.", "failed"),
    ("db", "Add the refunds table", "Written. Now applying it.", "working"),
    ("api", "Add POST /refunds", "41 of 60 tests pass", "working"),
]


def busy_shop(box, testers=0):
    """A team as its person finds it on coming back."""
    members = _MEMBERS | {f"tester{number}": ("codex", "Tests things") for number in range(testers)}
    team = {name: Extra(box, f"shop/{name}", *about) for name, about in members.items()}
    tasks = _TASKS + [(f"tester{number}", f"Run suite {number}", "All pass.", "done") for number in range(testers)]
    for number, (name, text, answer, outcome) in enumerate(tasks, 1):
        team[name].show("busy")
        team[name].get(request := team["lead"].send(name, text, expect_reply=True)["message_id"])
        team["lead"].get(team[name].reply(request, answer, outcome)["message_id"])
        meter = {"id": 1, "input": 61_300 * number, "cached": 48_100 * number, "output": 2_150 * number}
        team[name].show("busy" if outcome == "working" else "idle", meter=meter)
    team["db"].show("waiting", dialog=MIGRATION)
    team["docs"].show(failure="usage_limit")
    team["lead"].show(last_words="Refunds are nearly in v2.1. Should I also tag a release?")
    return team
