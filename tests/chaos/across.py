"""The same run between machines whose clocks are an hour apart. Every message crosses a real sshd, or a real hub."""

from contextlib import suppress
from datetime import datetime

import psutil

from tests.rig.hub import Hub
from tests.rig.sshd import Sshd
from tests.rig.terminal import until

from .storm import Agent, Storm


class _Across(Storm):
    quiet_seconds = 45  # longer than a gateway's longest pause

    def _set_up(self):
        self.machines = {name: self._new_box(3600 * number) for number, name in enumerate(self.names)}
        self._join()
        for number in range(self.agent_count):
            name = self.names[number % len(self.names)]
            self.agents.append(Agent(self.machines[name], self.ledger, f"agent{number}", machine=name))
        for box in self.machines.values():
            until(lambda box=box: sum(one["ready"] for one in box.call("agents")["agents"]) == self.agent_count, "all")
        first, second = (_time_on(box) for box in list(self.machines.values())[:2])
        assert 3590 < second - first < 3610

    def _targets_of(self, sender):
        return [agent for agent in self.agents if agent.box is not sender.box]

    def _wait_for_recovery(self):
        """Or most blows would fall on a link that is down already."""
        until(
            lambda: all(link["connected"] for box in self.machines.values() for link in box.call("links")), "links", 120
        )

    def _kill(self, processes, victims):
        with suppress(psutil.Error, IndexError):
            processes[0].kill()
            return victims
        return None


def _time_on(box):
    (entry,) = box.call("log", message_id=(message := box.send("user", "What time is it?")))
    box.call("ack", message_id=message)
    return datetime.fromisoformat(entry["sent_at"]).timestamp()


class LinkStorm(_Across):
    names = ("laptop", "devbox")

    def _join(self):
        self.sshd = Sshd(self.machines["devbox"])
        self.sshd.admit(self.machines["laptop"], "devbox")
        self.machines["laptop"].ax("link", "devbox", "--as", "laptop", "--share", "all")

    def _kill_one(self, number, choices):
        laptop, devbox = self.machines.values()
        match number % 6:
            case 0 | 3:
                return self._kill_broker(devbox if number % 2 else laptop)
            case 1:
                return self._kill(laptop.ax_processes("_gateway"), "gateways")
            case 2:
                return self._kill(laptop.processes("BatchMode"), "ssh")
            case 4:
                return self._kill(devbox.processes("--accept"), "gateways")
        self.sshd.cut()
        return "sshd"


class HubStorm(_Across):
    names = ("laptop", "devbox", "ci")

    def _join(self):
        self.hub = Hub(self._new_box(), size=3)
        for name, box in self.machines.items():
            self.hub.join(box, name)

    def _kill_one(self, number, choices):
        box = choices.choice(list(self.machines.values()))
        if number == self.kills // 2:
            self.hub.wipe()
            return "whole stores"
        if number % 5 != 2:
            return self._kill_broker(box) if number % 2 else self._kill(box.ax_processes("_gateway"), "gateways")
        self.hub.start()  # the last one stays down for a while, so that two servers have to do
        if (leader := self.hub.leader("ci")) is None:
            return None
        is_leaders_turn = number % 10 == 2
        self.hub.kill(leader if is_leaders_turn else (leader + 1) % 3)
        return "leaders" if is_leaders_turn else "followers"


ACROSS = {"link": LinkStorm, "hub": HubStorm}
