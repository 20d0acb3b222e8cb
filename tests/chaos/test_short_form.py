import pytest

from tests.rig.installation import Installation

from .storm import MUTATIONS, Storm


def test_no_mail_is_lost_repeated_or_reordered():
    storm = Storm(messages=1000, agents=8, kills=20, seed=1)
    assert storm.run() == {"lost": 0, "woken twice": 0, "out of order": 0}
    assert (len(storm.ledger.confirmed), storm.killed) == (1000, {"brokers": 10, "bridges": 10})


@pytest.mark.parametrize(("safeguard", "fault"), [("barrier", "woken twice"), ("commit", "lost")])
def test_the_ledger_notices_a_missing_safeguard(tmp_path, safeguard, fault):
    installation = Installation(tmp_path)
    installation.change(*MUTATIONS[safeguard])
    assert Storm(messages=800, agents=8, kills=16, seed=1, scripts=installation.scripts).run()[fault] > 0
