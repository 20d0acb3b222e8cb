from functools import cache
from itertools import count

import pytest

from agent_exchange._system.release import VERSION
from tests.rig.installation import LAST_RELEASE, RELEASES, Installation, check_out
from tests.rig.sandbox import Sandbox


@pytest.fixture(scope="session")
def source_of(tmp_path_factory):
    """A release's source, from the git history."""
    return cache(lambda version: check_out(RELEASES[version], tmp_path_factory.mktemp("release")))


@pytest.fixture
def old_box(source_of, more_boxes, tmp_path):
    """Call it for each machine that runs the last release."""
    numbers = count()

    def make(kind=Sandbox):
        installed = Installation(tmp_path / f"env{next(numbers)}", source_of(LAST_RELEASE))
        box = more_boxes(kind, scripts=installed.scripts)
        box.installed = installed
        return box

    return make


def upgrade(box):
    assert box.json("version")["version"] == LAST_RELEASE
    box.installed.reinstall()
    box.ax("agents")
    assert box.json("broker", "status")["version"] == VERSION
