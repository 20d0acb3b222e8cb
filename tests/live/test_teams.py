"""A team of the four real harnesses, and what each one does when it is stopped and resumed."""

import json
import os
import termios

import psutil
import pytest

from tests.rig.claude import Native
from tests.rig.model import Call, Shell, Write
from tests.rig.processes import for_each
from tests.rig.terminal import until
from tests.rig.world import CHOSEN

pytestmark = pytest.mark.live


def write_team(world, members):
    """`members` has each name's harness. Returns their agents."""
    agents = {name: world.expect(harness, f"shop/{name}") for name, harness in members.items()}
    tables = (
        f'[agents.{name}]\nharness = "{agent.harness}"\ncwd = "{agent.workspace.name}"\nrole = "the role of {name}"\n'
        for name, agent in agents.items()
    )
    (world.root / "ax.toml").write_text('team = "shop"\n' + "".join(tables))
    return agents


def bring_up(world, agents):
    shell = world.tmux.open(["sleep", "3600"], world.root)
    inside = {"TMUX": world.tmux.run("display", "-p", "#{socket_path},#{pid},0").strip(), "TMUX_PANE": shell}
    reports = world.json("up", "--yes", env=inside)
    assert {report["status"] for report in reports} == {"ready"}, reports
    for agent in agents.values():
        agent.pane = world.json("spawn-status", agent.name)["pane"]


@pytest.mark.parametrize("harness", CHOSEN[:1])
def test_a_team_comes_up_gathers_goes_down_and_comes_back(world, harness):
    agents = write_team(world, dict(zip(("lead", "api", "web", "qa"), (harness, *CHOSEN[1:]), strict=True)))
    lead, *peers = agents.values()
    bring_up(world, agents)
    places = [
        world.tmux.run("display", "-p", "-t", one.pane, "#{window_id} #{pane_width}").split() for one in agents.values()
    ]
    assert (len({window for window, _ in places}), min(int(width) for _, width in places) >= 40) == (1, True)

    lead.tell(Call("send_message", {"target": "all", "text": "remember the word heron", "gather": True}))
    until(lambda: lead.brain.letters, "answers")
    assert {answer["target"]: answer["text"] for answer in lead.brain.letters[0]["answers"]} == {
        name: f"shop/{name} read: remember the word heron" for name in ("api", "web", "qa")
    }
    for name, agent in agents.items():
        agent.rest()
        assert (len(agent.brain.wakes), f"the role of {name}" in json.dumps(agent.brain.turns[-1].raw)) == (1, True)
    before = world.sql("SELECT name, conversation FROM agents")

    assert {one["status"] for one in world.json("down")} == {"stopped"}
    until(lambda: not world.leftovers(), "end of all that the team started", 15)
    waiting = world.json("send", "all", "while you were away")["messages"]
    bring_up(world, agents)
    for sent in waiting:
        agents[sent["target"]].read_once(sent["message_id"])
    assert all("heron" in agent.conversation() for agent in (lead, *peers))
    assert world.sql("SELECT name, conversation FROM agents") == before


def test_up_names_a_member_that_waits_at_a_real_trust_dialog(world):
    (world.root / "untrusted").mkdir()
    (world.root / "ax.toml").write_text('[agents.api]\nharness = "claude"\ncwd = "untrusted"\n')
    done = world.run("up", "--detached", "--yes")
    assert (done.returncode, "api: waiting" in done.stdout, "trust this" in done.stdout) == (1, True, True), done


OPTIONS = {
    "claude": ["--permission-mode", "acceptEdits"],
    "codex": ["-s", "read-only"],
    "grok": ["--permission-mode", "bypassPermissions"],
    "opencode": ["-m", "rig/two"],
    "copilot": ["--allow-all"],
    "qwen": ["--approval-mode", "auto-edit"],
    "kilo": ["-m", "rig/two"],
    "pi": ["--model", "rig/two"],
}


def test_a_stop_mid_turn_leaves_a_usable_terminal_and_a_resume_has_the_options(world, harness):
    agent = world.expect(harness, "api")
    world.make_repository(agent.workspace)
    # A shell that does nothing to mend its terminal.
    script = ['"$@"; echo ended; exec cat', "sh", world.executable, harness, "-name", "api", *OPTIONS[harness]]
    prompt = agent.brain.task()
    agent.pane = world.tmux.open(["sh", "-c", *script, *agent.opening(prompt)], agent.workspace)
    agent.ready()
    until(lambda: agent.brain.turns, "turn of the opening prompt")
    agent.rest()
    agent.ask("remember the word heron")
    mode = agent.info()["permission_mode"]
    gate = agent.occupy()

    assert world.json("stop", "api") == [{"name": "api", "status": "stopped"}]
    gate.open()
    agent.shows("ended")
    tty, *modes = world.tmux.run(
        "display", "-p", "-t", agent.pane, "#{pane_tty} #{alternate_on} #{cursor_flag} #{mouse_any_flag}"
    ).split()
    with open(os.open(tty, os.O_RDONLY | os.O_NOCTTY)) as terminal:
        cooked = termios.ICANON | termios.ECHO
        assert (termios.tcgetattr(terminal)[3] & cooked, modes) == (cooked, ["0", "1", "0"])
    until(lambda: for_each(world.leftovers(), psutil.Process.name) == ["cat"], "end of all that the launch started", 15)

    agent.pane = world.tmux.open([world.executable, "resume", "api"], "/")
    agent.ready().ask("are you back?")
    assert ("heron" in agent.conversation(), agent.conversation().count(prompt)) == (True, 1)
    assert (agent.info()["permission_mode"], agent.info()["branch"]) == (mode, "main")
    assert "rig/two" not in OPTIONS[harness] or agent.brain.turns[-1].raw["model"] == "two"


def test_a_branch_gives_any_harness_a_worktree(world, harness):
    agent = world.expect(harness, "api")
    world.make_repository(agent.workspace)
    agent.start("--branch", "review")
    agent.ready().ask("where are you?")
    assert (agent.info()["workspace"], agent.info()["branch"]) == (f"{agent.workspace}/.ax-worktrees/review", "review")
    assert ".ax-worktrees/review" in agent.call(Shell("pwd"))
    assert harness != "codex" or ".ax-worktrees" not in (world.home / ".codex/config.toml").read_text()


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_work_lands_and_its_check_runs_in_a_sandbox_where_the_harness_lends_one(world, harness):
    agent = world.expect(harness, "shop/api")
    world.make_repository(agent.workspace)
    args = ["--permission-mode", "acceptEdits"] if harness == "claude" else []
    member = f'harness = "{harness}"\ncwd = "{agent.workspace}"\nbranch = "api"\nargs = {json.dumps(args)}'
    work = 'setup = "touch ~/set-up"\ncheck = "touch ~/outside; test -e new"\nland = true'
    (world.root / "ax.toml").write_text(f'team = "shop"\n[agents.api]\n{member}\n[work]\n{work}\n')
    bring_up(world, {"api": agent})
    task = agent.brain.task(Write(f"{agent.workspace}/.ax-worktrees/api/new", "work"))
    facts = world.json("ask", "shop/api", task)["work"]
    assert (facts["files"], facts["check"], (agent.workspace / "new").exists()) == (["new"], "passed", True)
    assert [(world.home / name).exists() for name in ("set-up", "outside")] == [True, harness == "claude"]


def test_claude_is_listed_where_it_has_moved_itself(world):
    agent = world.expect("claude", "api")
    world.make_repository(agent.workspace)
    agent.start().ready().call(Native("EnterWorktree", {"name": "feature"}))
    assert agent.info()["workspace"].endswith("/worktrees/feature")
    agent.call(Native("ExitWorktree", {"action": "keep"}))
    assert agent.info()["workspace"] == str(agent.workspace)


def test_claudes_own_worktree_is_listed_and_resumed(world):
    agent = world.expect("claude", "api")
    world.make_repository(agent.workspace)
    agent.start("--worktree", "feature").ready().ask("remember the word heron")
    folder = agent.info()["workspace"]
    assert folder.endswith("/worktrees/feature")
    world.ax("stop", "api")
    agent.pane = world.tmux.open([world.executable, "resume", "api"], "/")
    agent.ready().ask("are you back?")
    assert ("heron" in agent.conversation(), agent.info()["workspace"]) == (True, folder)
