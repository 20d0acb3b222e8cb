import os
import signal
from contextlib import ExitStack, closing

import pytest

from tests.rig.network import Network
from tests.rig.sandbox import Sandbox, find_program
from tests.rig.world import INSTALLED

_FAILED = pytest.StashKey[bool]()
_SLOW = ("tests/chaos/", "tests/release/", "tests/process/test_hub.py", "tests/process/test_direct_link.py")
# What a test runs in its own process must not find the settings of whoever runs the tests.
os.environ["AX_HOME"] = "/nonexistent/ax"
# A job in the background ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def needs(*programs):
    """Skip a test that this machine cannot run. In CI, fail it."""
    if missing := [program for program in programs if not find_program(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{' and '.join(missing)} must be installed for this")


def has_failed(request):
    return request.node.stash.get(_FAILED, False)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(_SLOW):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("live"):
        needs("tmux", "npm")
        assert (INSTALLED / "installed").exists(), "the harnesses are not installed: run `make harnesses`"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        item.stash[_FAILED] = True
    return report


@pytest.fixture
def box(more_boxes):
    return more_boxes()


@pytest.fixture
def more_boxes():
    """Call it for each further machine."""
    made = []

    def make(kind=Sandbox, **options):
        made.append(sandbox := kind(**options))
        return stack.enter_context(closing(sandbox))

    with ExitStack() as stack:
        yield make
    for sandbox in made:  # one that was still running may have started another again
        sandbox.remove()


@pytest.fixture
def network():
    with closing(Network()) as made:
        yield made
