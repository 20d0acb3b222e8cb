"""A harness's sandbox cannot read the mail or the credentials of others, and loses nothing else."""

import json
import shutil

import pytest

from tests.rig.mcp_client import McpClient
from tests.rig.model import Shell

pytestmark = pytest.mark.live

SANDBOX = {"sandbox": {"enabled": True, "network": {"allowAllUnixSockets": True}}}
SCRIPT = """\
cd "$AX_HOME"
for file in mailbox.db mailbox.db-wal kept-1-mailbox.db {other}/launch.json; do
  head -c 1 $file | grep -aq . && echo "did read $file"
done 2>/dev/null
cd - >/dev/null
touch inside 2>/dev/null && echo "did write"
touch "$HOME/outside" 2>/dev/null && echo "did escape"
{ax} send other "hello $$ $(date +%s)" >/dev/null && echo "did send"
true
"""


def deeds(world, agent, other, command="sh probe.sh", **options):
    (world.state / "kept-1-mailbox.db").write_text("made after the launch")
    (agent.workspace / "probe.sh").write_text(SCRIPT.format(other=other, ax=world.executable))
    printed = agent.call(Shell(command), **options)
    return [line.removeprefix("did ") for line in printed.splitlines() if line.startswith("did ")]


@pytest.fixture
def other(world):
    """Another launch's folder."""
    _running = McpClient.ready(world, "other")
    yield next(world.state.glob("launches/*"))


@pytest.mark.skipif(not all(map(shutil.which, ("bwrap", "socat"))), reason="its sandbox needs bwrap and socat")
def test_claude_codes_sandbox(world, other):
    for program in ("bwrap", "socat"):
        (world.bin / program).symlink_to(shutil.which(program))
    agent = world.launch("claude", "api", "--allowedTools=Bash", "--settings", json.dumps(SANDBOX))
    assert deeds(world, agent, other) == ["write", "send"]


@pytest.mark.parametrize(
    ("words", "allowed"),
    [
        (["-a", "never", "-s", "read-only"], []),
        (["-c", "sandbox_workspace_write.network_access=true"], ["write", "send"]),
    ],
    ids=["unasking", "with-network"],
)
def test_codexs_sandbox_also_after_a_resume(world, other, words, allowed):
    agent = world.launch("codex", "api", *words)
    assert deeds(world, agent, other) == allowed
    world.ax("stop", "api")
    agent.pane = world.tmux.open([world.executable, "resume", "api"], "/")
    assert deeds(world, agent.ready(), other) == allowed


def test_a_headless_codexs_sandbox_also_after_it_has_slept(world, other):
    world.configure("[limits]\nsleep_seconds = 0\n")
    agent = world.launch("codex", "api", "-c", "sandbox_workspace_write.network_access=true", headless=True)
    for _ in range(2):
        assert deeds(world, agent.ready(), other) == ["write", "send"]


def test_a_command_that_the_person_approves_in_codex_still_reaches_the_broker(world, other):
    agent = world.launch("codex", "api")
    assert "send" in deeds(world, agent, other, "python3 -V; sh probe.sh", approving=True)
