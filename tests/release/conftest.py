import pytest

from tests.conftest import has_failed
from tests.rig.installation import RELEASES, Installation, check_out
from tests.rig.sandbox import Sandbox
from tests.rig.world import World


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """Its source, from the git history."""
    return check_out(RELEASES[request.param], tmp_path_factory.mktemp("release"))


@pytest.fixture
def installed(release, tmp_path):
    """The release. `reinstall()` upgrades it in place, and leaves it the release's own Pi adapter."""
    return Installation(tmp_path / "env", release)


@pytest.fixture
def box(installed):
    yield (box := Sandbox(installed.scripts))
    box.close()


@pytest.fixture
def world(installed, request):
    yield (world := World(scripts=installed.scripts))
    try:
        if has_failed(request):
            print(world.report())
    finally:
        world.close()
