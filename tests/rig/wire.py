"""In place of gateways and a carrier: packets between brokers in this process, moved only when the test says so."""

import json

from agent_exchange._protocol.envelopes import VERSION
from agent_exchange._protocol.links import HUB, Word


class End:
    """One broker's gateway."""

    def __init__(self, broker, link):
        self.broker, self.link = broker, link
        self.outward, self.inward = broker.connect(), broker.connect()
        self.outward.call("carry", name=link)
        self._ask()

    def _ask(self):
        self.outward.answers.clear()
        self.outward.post("collect", name=self.link)
        self.broker.commit()

    def collect(self):
        packets = []
        while self.outward.answers and "ok" in self.outward.answers[-1]:
            packets += self.outward.answers[-1]["ok"]
            self._ask()
        return packets

    def relay(self, *packets):
        self.inward.call("relay", name=self.link, packets=packets)

    def hang_up(self):
        if self.outward.connection in self.broker.lines:
            self.outward.hang_up(), self.inward.hang_up()


def identity(broker):
    return broker.person.call("route", name="any")["mailbox"]


class Wire:
    """A direct link between two machines, each given under its name."""

    def __init__(self, **machines):
        self.machines, self.ends = machines, {}
        for name, other in self._pairs():
            machines[name].person.call("link", name=other, route="accepted", mailbox=identity(machines[other]))
        self.connect()

    def _pairs(self):
        return [(name, other) for name in self.machines for other in self.machines if other != name]

    def connect(self):
        self.cut()
        self.ends = {name: End(self.machines[name], other) for name, other in self._pairs()}
        self.settle()

    def cut(self):
        for end in self.ends.values():
            end.hang_up()
        self.ends = {}

    def carry(self, sender):
        """All that `sender` has to say just now. Returns whether there was any."""
        packets = self.ends[sender].collect()
        for name, end in self.ends.items():
            if mine := [[sender, packet] for to, packet in packets if name != sender and to in ("", name)]:
                end.relay(*mine)
        return bool(packets)

    def settle(self):
        while sum(map(self.carry, self.ends)):
            pass

    def wait(self, seconds):
        """With heartbeats, and with a tick at least every few seconds."""
        self.settle()
        while seconds > 0:
            step, seconds = min(seconds, 20), seconds - 20
            for name, broker in self.machines.items():
                broker.now += step
                if name in self.ends:
                    self.ends[name].relay()
                broker.wait(0)
            self.settle()

    def forge(self, sender, receiver, *bodies, **fields):
        """A parcel that `sender`'s own AX would never write."""
        (imported,) = (
            self.machines[receiver]
            .mailbox.database.run("SELECT imported FROM machines WHERE name = ?", (sender,))
            .fetchone()
        )
        parcel = {
            "kind": "parcel",
            "version": VERSION,
            "mailbox": identity(self.machines[sender]),
            "to": None,
            "imported": 0,
            "confirmed": 0,
            "previous": 0,
            "envelopes": [[imported + number, 0, body] for number, body in enumerate(bodies, 1)],
        }
        self.ends[receiver].relay([sender, json.dumps(parcel | fields)])


class Switchboard(Wire):
    """A hub, which keeps parcels for a machine that is away. Each machine has a console open, unless it is `quiet`."""

    def __init__(self, *, quiet=False, **machines):
        self.is_quiet, self.rosters, self.followed = quiet, {}, {name: set() for name in machines}
        self.machines, self.ends, self.kept = machines, {}, {name: [] for name in machines}
        for broker in machines.values():
            broker.person.call("link", name=HUB, route="hub", dialling={"stamp": "1"})
        self.connect()

    def connect(self):
        self.cut()
        self.ends = {name: End(broker, HUB) for name, broker in self.machines.items()}
        self.settle()

    def leave(self, name):
        self.ends.pop(name).hang_up()
        self._publish(name, Word.GONE)

    def settle(self):
        for name in () if self.is_quiet else self.ends:
            self.machines[name].person.call("links")
        super().settle()

    def _publish(self, sender, roster):
        self.rosters[sender] = roster
        for name in self.ends.keys() - {sender}:
            if self.followed[name] & {sender, ""}:
                self.ends[name].relay([sender, roster])

    def _follow(self, follower, machine):
        self.followed[follower].add(machine)
        asked = [machine] if machine else self.machines.keys() - {follower}
        answers = [[name, word] for name in asked for word in (Word.JOINED, self.rosters.get(name, Word.GONE))]
        self.ends[follower].relay(*answers, [machine, Word.ASKED])

    def join(self, name, waited=0):
        self.ends[name] = End(self.machines[name], HUB)
        waiting, self.kept[name] = self.kept[name], []
        self.ends[name].relay(*([sender, packet, waited] for sender, packet in waiting))
        self.settle()

    def carry(self, sender):
        packets = self.ends[sender].collect()
        for to, packet in packets:
            if packet == Word.FOLLOW:
                self._follow(sender, to)
            elif packet == Word.UNFOLLOW:
                self.followed[sender].discard(to)
            elif not to:
                self._publish(sender, packet)
            elif to in self.ends:
                self.ends[to].relay([sender, packet])
            else:
                self.kept[to].append([sender, packet])
        return bool(packets)
