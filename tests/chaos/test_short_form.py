import pytest

from tests.conftest import needs

from .across import ACROSS
from .asleep import SleepStorm
from .storm import Storm

FAULTLESS = {"lost": 0, "woken twice": 0, "out of order": 0, "uncertain without a kill": 0}


def test_no_mail_is_lost_repeated_or_reordered(tmp_path):
    storm = Storm(tmp_path, messages=1000, agents=8, kills=20, seed=1)
    assert storm.run() == FAULTLESS
    assert (len(storm.ledger.confirmed), storm.killed) == (1000, {"brokers": 10, "bridges": 10})


def test_nor_is_any_as_agents_fall_asleep_or_lose_their_keepers():
    storm = SleepStorm(messages=12, kills=3, seed=1)
    assert storm.run() == {"lost": 0, "run twice": 0, "out of order": 0, "failed without a kill": 0}
    assert storm.killed == {"brokers": 1, "keepers": 1, "harnesses": 1}


@pytest.mark.parametrize(("safeguard", "fault"), [("barrier", "woken twice"), ("commit", "lost")])
def test_the_ledger_notices_a_missing_safeguard(tmp_path, safeguard, fault):
    assert Storm(tmp_path, safeguard, messages=800, agents=8, kills=16, seed=1).run()[fault] > 0


def test_mail_that_is_all_uncertain_does_not_pass(tmp_path):
    storm = Storm(tmp_path, "receipts", messages=80, agents=8, kills=2, seed=1)
    assert storm.run()["uncertain without a kill"] > 0


@pytest.mark.parametrize(("carrier", "own_mishaps"), [("link", {"ssh", "sshd"}), ("hub", {"leaders", "whole stores"})])
def test_none_is_between_machines_either(tmp_path, carrier, own_mishaps):
    needs("ssh", "sshd", "nats-server", "openssl")
    storm = ACROSS[carrier](tmp_path, messages=600, agents=6, kills=10, seed=1)
    assert storm.run() == FAULTLESS
    assert (len(storm.ledger.confirmed), storm.killed.total()) == (600, 10)
    assert {"brokers", "gateways", *own_mishaps} <= storm.killed.keys()


def test_the_ledger_notices_when_the_carrier_is_trusted(tmp_path):
    needs("ssh", "sshd")
    assert ACROSS["link"](tmp_path, "confirmation", messages=600, agents=6, kills=12, seed=1).run()["lost"] > 0
