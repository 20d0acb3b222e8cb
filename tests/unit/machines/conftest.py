"""Two machines whose clocks are an hour apart: `lead` is on the laptop, and `reviewer` on devbox."""

import pytest

from tests.rig.exchange import Broker
from tests.rig.wire import Wire


@pytest.fixture
def machine(tmp_path):
    made = []

    def make(name, skew=0):
        made.append(Broker(tmp_path / name, now=1_800_000_000.0 + skew))
        return made[-1]

    yield make
    for broker in made:
        broker.mailbox.database.close()


@pytest.fixture
def laptop(machine):
    return machine("laptop")


@pytest.fixture
def devbox(machine):
    return machine("devbox", -3600)


@pytest.fixture
def lead(laptop):
    return laptop.launch("lead").end_turn()


@pytest.fixture
def reviewer(devbox):
    return devbox.launch("reviewer").end_turn()


@pytest.fixture
def wire(laptop, devbox, lead, reviewer):
    return Wire(laptop=laptop, devbox=devbox)


@pytest.fixture
def asked(wire, lead, reviewer):
    """A request that `reviewer` has read, as the laptop knows."""
    message = lead.send("reviewer@devbox", "review this", expect_reply=True)
    wire.settle()
    reviewer.read()
    wire.settle()
    return message
