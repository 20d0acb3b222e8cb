import pytest

from tests.conftest import needs
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import Tmux


@pytest.fixture
def web(box):
    return McpClient.ready(box, "web")


@pytest.fixture
def tmux(box):
    needs("tmux")
    return Tmux(box.root / "tmux.sock", box.env)
