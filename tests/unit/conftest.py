import os

import pytest
from hypothesis import HealthCheck, settings

from tests.rig.exchange import Broker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture
def broker(tmp_path):
    yield (broker := Broker(tmp_path / "ax"))
    broker.mailbox.database.close()


@pytest.fixture
def api(broker):
    return broker.launch("api")


@pytest.fixture
def web(broker):
    return broker.launch("web")
