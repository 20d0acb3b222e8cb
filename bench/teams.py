"""How long a team of the four harnesses takes to be ready."""

import time

from tests.rig.terminal import until
from tests.rig.world import World

from .measuring import COMPARED, Row, in_turns, median, timed


def team(run):
    """Each sample resumes the same four conversations, with the broker running."""
    with run.sandbox(World) as world:
        agents = [world.expect(harness, f"shop/{harness}") for harness in COMPARED]
        tables = (f'[agents.{one.harness}]\nharness = "{one.harness}"\ncwd = "{one.workspace}"\n' for one in agents)
        (world.root / "ax.toml").write_text('team = "shop"\n' + "".join(tables))

        def all_are_ready():
            return sum(agent["ready"] for agent in world.call("agents")["agents"]) == len(agents)

        def by_hand():
            for agent in agents:
                agent.start()
            until(all_are_ready, "readiness", 120)

        def sample(start):
            seconds = timed(start)
            time.sleep(1)
            world.ax("down", "--yes")
            return seconds

        found = in_turns(
            1 + run.samples(9),
            1,
            hand=lambda _: sample(by_hand),
            up=lambda _: sample(lambda: world.ax("up", "--detached", "--yes")),
        )
    hand, up = (median(samples[1:]) for samples in found.values())
    figure = f"{up:.2f} s; by hand at once {hand:.2f} s: {up / hand:.2f}x"
    yield Row("`ax up`: a team of four is ready", figure, "1.25x", up <= 1.25 * hand)
