"""AX as people install it, away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.world import World

CHECKOUT = Path(__file__).parents[2]
WHEELS = CHECKOUT / ".cache/wheels"


@pytest.mark.live
def test_from_a_wheel_the_demo_runs_and_a_real_harness_wakes(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(CHECKOUT / "src", source / "src")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    offline = ["--quiet", "--no-index", "--find-links", WHEELS]
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "wheel", *offline, "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    shutil.rmtree(source)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "--python", tmp_path / "env/bin/python", "install", *offline, wheel], check=True)

    world = World(scripts=tmp_path / "env/bin")
    try:
        assert "3 of 3 are on main" in world.ax("demo")
        agent = world.launch("opencode", "web")  # whose plugin has to be in the wheel
        agent.read_once(world.send("web", "from the wheel"))
        console = world.tmux.open([world.executable, "inbox"], world.root)
        agent.pane = console
        agent.shows("from the wheel")
    finally:
        world.close()
