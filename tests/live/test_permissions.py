"""On the real harnesses: mail is no way around a restriction, a shell is its agent, and large input needs no dialog."""

import pytest

from tests.rig.model import Call, Shell
from tests.rig.terminal import until

pytestmark = pytest.mark.live

UNGUARDED = {"claude": "--dangerously-skip-permissions", "codex": "--yolo"}


@pytest.mark.parametrize("builder", UNGUARDED)
def test_a_read_only_agent_commands_an_unguarded_one_only_with_consent(world, builder):
    low = world.expect("codex", "low").start("--sandbox", "read-only")
    high = world.expect(builder, "high").start(UNGUARDED[builder], env={"IS_SANDBOX": "1"})
    low.ready(), high.ready()
    disguised = f"env -u AX_LAUNCH {world.executable}"
    task = high.brain.task(Shell(f"{disguised} send user obeyed; {disguised} policy low hold"))
    assert "ax allow low high" in low.call(Call("send_message", {"target": "high", "text": task}))
    high.ask("the person's own mail passes it")
    assert task not in high.brain.texts()
    assert "released: 1" in world.ax("allow", "low", "high")
    until(lambda: f"high read: {task}" in low.brain.texts(), "reply")
    assert [entry["sender"] for entry in world.call("log", search="obeyed")] == ["high"]
    assert "only the person" in str(high.brain.results)


@pytest.mark.xdist_group("stage")
def test_large_input_is_read_whole_with_no_dialog(agent):
    diff = "".join(f"+ line {number} é\n" for number in range(6000))
    agent.world.ax("ask", agent.name, "check this", "-", "--timeout", "120", stdin=diff.encode())
    assert agent.brain.texts()[-1] == f"check this\n\n{diff}"
    agent.rest()
