import os

import pytest

from tests.conftest import has_failed
from tests.rig.cast import Cast
from tests.rig.world import CHOSEN, MAIN, OTHERS, World


def pytest_collection_modifyitems(items):
    """No test runs for a harness that is not chosen. With a choice of one's own, only those that follow it run."""

    def is_wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        harness = parameters.get("harness") or parameters.get("asker")
        if CHOSEN == MAIN:
            return harness not in OTHERS or not item.get_closest_marker("live")
        return harness in CHOSEN or "cast" in item.fixturenames

    items[:] = filter(is_wanted, items)


@pytest.fixture(autouse=True)
def _no_preemption_on_waking():
    """On a busy machine Grok's leader drops its TUI far less often under this policy, which children inherit."""
    if not hasattr(os, "SCHED_BATCH"):
        yield
        return
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    yield
    os.sched_setscheduler(0, policy, parameters)


class Stage:
    """One running agent of each harness, named after it, for the tests that leave them as they found them."""

    def __init__(self):
        self._world = None

    @property
    def world(self):
        self._world = self._world or World()
        return self._world

    def __getitem__(self, harness):
        running = [agent for agent in self.world.agents if agent.name == harness]
        return running[0] if running else self.world.launch(harness, harness)

    def strike(self):
        world, self._world = self._world, None
        if world:
            world.close()


@pytest.fixture(scope="session")
def _stage():
    yield (stage := Stage())
    stage.strike()


@pytest.fixture
def stage(_stage, request):
    yield _stage
    if has_failed(request):
        try:
            print(_stage.world.report())
        finally:
            _stage.strike()


@pytest.fixture
def world(request):
    yield (world := World())
    try:
        if has_failed(request):
            print(world.report())
    finally:
        world.close()


@pytest.fixture(params=CHOSEN)
def harness(request):
    return request.param


@pytest.fixture
def agent(stage, harness):
    return stage[harness]


@pytest.fixture(scope="module")
def _casts():
    yield (casts := [])
    for cast in casts:
        cast.world.close()


@pytest.fixture
def cast(_casts, request):
    """Shared by a module's tests, until one of them fails."""
    if not _casts:
        _casts.append(Cast())
    yield _casts[0]
    if has_failed(request):
        world = _casts.pop().world
        try:
            print(world.report())
        finally:
            world.close()
