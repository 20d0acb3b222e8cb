"""`ax stop` ends all that a real harness has started."""

import pytest

from tests.rig.model import Shell
from tests.rig.terminal import until
from tests.rig.world import HARNESSES

pytestmark = pytest.mark.live

UNASKED = {
    "claude": ["--allowedTools=Bash"],
    "codex": ["--yolo"],
    "grok": ["--always-approve"],
    "opencode": ["--auto"],
    "kilo": ["--auto"],
    "copilot": ["--allow-all"],
    "qwen": ["--yolo"],
}
# One has left its family, one ignores the request to end and has no variables, and one is the running command.
SCRIPT = """\
python3 -c 'import subprocess; subprocess.Popen(["sleep", "701"], start_new_session=True)' >/dev/null 2>&1
env -i HOME="$HOME" sh -c 'trap "" TERM HUP; exec sleep 702' &
sleep 703
"""


@pytest.mark.parametrize("name", HARNESSES)
def test_a_stop_ends_the_commands_that_the_harness_started(world, name):
    agent = world.launch(name, "api", *UNASKED.get(name, ()))
    (agent.workspace / "work.sh").write_text(SCRIPT)
    agent.tell(Shell("sh work.sh"))

    def commands():
        return sorted(line for line in world.command_lines() if line.startswith("sleep 70"))

    until(lambda: len(commands()) == 3, "start of the commands")
    assert world.json("stop", "api") == [{"name": "api", "status": "stopped"}]
    assert commands() == []
