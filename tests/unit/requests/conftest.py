import pytest


@pytest.fixture
def api(broker):
    return broker.launch("api").end_turn()


@pytest.fixture
def web(broker):
    return broker.launch("web").end_turn()


@pytest.fixture
def request_id(api, web):
    return api.send("web", "review the locking", expect_reply=True)
