"""`ax stop` ends all that a real harness has started, and `ax resume` brings it back with its restrictions."""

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


def test_a_resumed_claude_code_still_obeys_both_deny_lists_and_has_its_rules(world):
    agent = world.expect("claude", "api")
    (agent.workspace / "rules.md").write_text("the rule of the heron")
    denials = ["--disallowedTools", "Bash(touch one)", "--settings", '{"permissions": {"deny": ["Bash(touch two)"]}}']
    agent.start("--allowedTools=Bash", *denials, "--append-system-prompt-file", "rules.md").ready()
    world.ax("stop", "api")
    agent.pane = world.tmux.open([world.executable, "resume", "api"], "/")
    agent.ready()
    for name in ("one", "two", "three"):
        agent.call(Shell(f"touch {name}"))
    assert {path.name for path in agent.workspace.iterdir()} == {"rules.md", "three"}
    assert "the rule of the heron" in agent.conversation()
