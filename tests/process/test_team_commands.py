"""`ax up`, `down`, `init`, `resume`, `stop` and `focus`, on real tmux servers, with a stand-in for the harness."""

import json
import signal
import subprocess

import pytest

from tests.conftest import needs
from tests.rig import stand_in
from tests.rig.processes import is_running, suspend_job
from tests.rig.terminal import until

TEAM = """\
team = "shop"

[agents.lead]
harness = "claude"
role = "Plans the work"
args = ["the opening prompt", "--permission-mode", "acceptEdits"]

[agents.api]
harness = "claude"
cwd = "api"
"""
UP = ("up", "--detached", "--yes")
# tmux now and then misses the status of a pane that has ended.
SAYING_EXIT_CODE = ("sh", "-c", '"$@"; echo "exit code $?"; exec sleep 600', "sh")


@pytest.fixture
def project(box):
    needs("tmux", "git")
    stand_in.install(box, becomes_ready=True)
    (folder := box.home / "project").joinpath("api").mkdir(parents=True)
    (folder / "ax.toml").write_text(TEAM)
    return folder


def launch(box, name, *words, **options):
    harness = box.start("claude", "-name", name, *words, **options)
    until(lambda: box.info(name).get("ready"), f"readiness of {name}")
    return harness


def conversations(box, condition=""):
    return box.sql(f"SELECT team, name, conversation FROM agents WHERE kind = 'harness' {condition} ORDER BY name")


def own_args(run):
    return [word for word in run["args"][stand_in.ADDED :] if not word.startswith("--session-id=")]


def test_a_team_comes_up_goes_down_and_comes_back_without_its_opening_prompt(box, project):
    printed = box.ax(*UP, cwd=project / "api")
    assert all(f"shop/{name}: ready" in printed for name in ("lead", "api"))
    layout = box.default_tmux("list-panes", "-a", "-F", "#S #{window_id} #{pane_top} #{pane_width}").splitlines()
    assert (len(layout), len({line.rpartition(" ")[0] for line in layout}), layout[0].split()[0]) == (2, 1, "ax-shop")
    assert [(one["name"], one["team"], one["workspace"]) for one in box.json("agents", cwd=project)] == [
        ("api", "shop", str(project / "api")),
        ("lead", "shop", str(project)),
    ]
    before = conversations(box)
    assert [one["status"] for one in box.json("up", "--detached", cwd=project)] == ["running"] * 2

    box.ax("down", "-f", str(project / "ax.toml"))
    assert not any(is_running(run["pid"]) for run in stand_in.runs(box))
    box.ax("up", "lead", "--detached", cwd=project)
    assert (own_args(stand_in.runs(box)[2]), box.info("shop/api")["state"]) == (
        ["--permission-mode", "acceptEdits"],
        "offline",
    )
    box.ax("up", "--detached", cwd=project)
    assert (conversations(box), len(set(box.default_tmux("list-panes", "-a", "-F", "#{window_id}").split()))) == (
        before,
        1,
    )
    assert {one["launches_left"] for one in box.json("spawn-status")} == {8}


def test_members_get_the_persons_environment_by_neither_disk_nor_command_line(box, project):
    box.ax(*UP, cwd=project, env={"MY_API_KEY": "hunter2", "TERM": "dumb"})
    for run in stand_in.runs(box, 2):
        assert (run["env"]["MY_API_KEY"], run["env"]["TERM"] != "dumb", "TMUX_PANE" in run["env"]) == (
            "hunter2",
            True,
            True,
        )
    seen = str([box.command_lines(), box.default_tmux("show-environment", "-g")])
    assert ("the opening prompt" in seen, "hunter2" in seen, box.files_holding("hunter2")) == (True, False, [])


def test_the_file_is_shown_and_has_to_be_agreed_to_again_after_any_change(box, project, tmux):
    refused = box.run("up", "--detached", cwd=project)
    assert (refused.returncode, "--yes" in refused.stderr, stand_in.runs(box)) == (1, True, [])
    assert "ax claude -name shop/lead --role 'Plans the work' 'the opening prompt' --permission-mode" in refused.stdout
    pane = tmux.open([*SAYING_EXIT_CODE, box.executable, "up"], project)
    until(lambda: "[y/N]" in tmux.screen(pane), "question")
    tmux.keys(pane, "y", "Enter")
    until(lambda: "exit code 0" in tmux.screen(pane), "end of the command")
    assert tmux.run("display", "-p", "#{window_panes}") == "2\n"  # the team's window is the one that shows
    box.ax("up", "--detached", cwd=project)
    (project / "ax.toml").write_text(TEAM + 'args = ["--dangerously-skip-permissions", "\\u001b[2J"]\n')
    refused = box.run("up", "--detached", cwd=project)
    assert (refused.returncode, "has changed" in refused.stdout, "\x1b" in refused.stdout) == (1, True, False)


def test_outside_tmux_it_attaches_to_the_teams_session(box, project, tmux):
    pane = tmux.open(["-u", "TMUX", "-u", "TMUX_PANE", *SAYING_EXIT_CODE, box.executable, "up", "--yes"], project)
    until(lambda: box.default_tmux("list-clients", "-F", "#S") == "ax-shop\n", "attached client")
    box.ax("down", cwd=project)
    until(lambda: "exit code 0" in tmux.screen(pane), "end of the command")


def test_each_member_that_is_not_ready_is_named_with_its_last_output(box, project):
    extra = {"asks": '["--dialog"]', "breaks": '["--fail"]', "bare": '["--bare"]'}
    tables = "".join(f'[agents.{name}]\nharness = "claude"\nargs = {args}\n' for name, args in extra.items())
    (project / "ax.toml").write_text(f'{TEAM}{tables}[agents.lost]\nharness = "claude"\ncwd = "gone"\n')
    done = box.run(*UP, "--json", cwd=project)
    reports = {
        one["name"].removeprefix("shop/"): (one["status"], one.get("note", "")) for one in json.loads(done.stdout)
    }
    assert (done.returncode, reports["lead"], reports["api"]) == (1, ("ready", ""), ("ready", ""))
    expected = {
        "asks": ("waiting", "trust this"),
        "breaks": ("failed", "unknown option"),
        "bare": ("failed", "hooks"),
        "lost": ("failed", "gone"),
    }
    for name, (status, words) in expected.items():
        assert (reports[name][0], words in reports[name][1]) == (status, True), reports[name]
    assert "unknown option" in box.ax("spawn-status", "shop/breaks")


def test_a_file_as_people_save_it_gives_the_same_team(box, project):
    saved = "\ufeff" + TEAM.replace('"api"\n', '"~/project/api"\nargs = ["--add-dir", "~/x"]\n').replace("\n", "\r\n")
    (project / "ax.toml").write_bytes(saved.encode())
    box.ax(*UP, "api", cwd=project)
    (run,) = stand_in.runs(box, 1)
    assert (run["cwd"], own_args(run)) == (str(project / "api"), ["--add-dir", str(box.home / "x")])


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('cwd = "api"', 'cdw = "api"', "no key 'cdw' in [agents.api]. Did you mean cwd?"),
        ("[agents.api]", "[agent.api]", "no key 'agent' at its top. Did you mean agents?"),
        ('cwd = "api"', 'args = "--model x"', "in [agents.api]: Expected `array`"),
        ('cwd = "api"', "cwd = api", "line 10"),
        ('harness = "claude"\ncwd', "cwd", "in [agents.api]: Object missing required field `harness`"),
        ('harness = "claude"\ncwd', 'harness = "vim"\ncwd', "in [agents.api]: there is no harness 'vim'"),
        ("[agents.api]", "[agents.all]", "whole team"),
        ("[agents.api]", "[agents.LEAD]", "twice"),
        ('"shop"', '"my shop"', "team: 'my shop' cannot be a name"),
    ],
)
def test_a_mistake_in_the_file_is_named_and_nothing_starts(box, project, old, new, fault):
    (project / "ax.toml").write_text(TEAM.replace(old, new))
    assert (fault in box.refusal(*UP, cwd=project), stand_in.runs(box)) == (True, [])


def test_two_projects_each_have_a_lead_but_never_share_a_team(box, project):
    (other := box.home / "my blog").joinpath("api").mkdir(parents=True)
    (other / "ax.toml").write_text(TEAM)
    box.ax(*UP, "lead", cwd=project)
    assert "has the team shop already" in box.refusal(*UP, cwd=other)
    box.ax("down", cwd=other)
    (other / "ax.toml").write_text(TEAM.replace('team = "shop"', ""))
    box.ax(*UP, "lead", cwd=other)
    for folder in (project, other):
        box.ax("send", "lead", "yours", cwd=folder)
    assert [entry["recipient"] for entry in box.call("log")] == ["shop/lead", "my-blog/lead"]
    assert [one["name"] for one in box.json("agents", "--team", "shop", "--state", "idle")] == ["shop/lead"]
    assert box.ax("_complete", "send", "lead,sh", cwd=other).split() == ["lead,shop/lead", "lead,shop/all"]


def test_init_writes_the_running_agents_down_and_up_resumes_them_as_a_team(box, project):
    (project / "ax.toml").unlink()
    box.make_repository(project)
    assert "example" in box.ax("init", cwd=project)
    assert "lists no agent" in box.refusal(*UP, cwd=project)
    assert "exists" in box.refusal("init", cwd=project)
    (project / "ax.toml").unlink()
    launch(box, "api", "--role", 'Says "no"', "--model", "big", "a prompt", cwd=project / "api")
    launch(box, "qa", "--branch", "qa", cwd=project)
    launch(box, "elsewhere")
    before = conversations(box)
    box.ax("init", cwd=project)
    box.ax("down", cwd=project)
    box.ax(*UP, cwd=project)
    assert conversations(box) == [("project" * (name != "elsewhere"), name, id_) for _, name, id_ in before]
    assert sorted((run["cwd"], own_args(run)) for run in stand_in.runs(box)[3:]) == [
        (str(project / ".ax-worktrees/qa"), []),
        (str(project / "api"), ["--model", "big"]),
    ]
    assert (box.info("project/api")["role"], box.info("elsewhere")["ready"]) == ('Says "no"', True)


def test_a_resume_repeats_the_options_from_anywhere_and_a_bare_relaunch_says_what_it_keeps(box, project):
    launch(box, "api", "a prompt", "--permission-mode", "acceptEdits", cwd=project)
    box.ax("stop", "api")
    bare = launch(box, "api", cwd=project)
    assert b"keeps its earlier options --permission-mode acceptEdits" in bare.stderr.readline()
    assert "already running" in box.ax("resume", "api")
    box.ax("stop", "--all")
    resumed = box.start("resume", "api", cwd="/")
    assert resumed.stdout.readline().decode() == f"cd {project} && ax claude -name api --permission-mode acceptEdits\n"
    run = stand_in.runs(box, 3)[2]
    assert (run["pid"], run["cwd"], own_args(run)) == (resumed.pid, str(project), ["--permission-mode", "acceptEdits"])


def test_a_resume_repeats_no_option_that_was_taken_out_of_the_file(box, project):
    for text in (TEAM, TEAM.replace("args =", "# args =")):
        (project / "ax.toml").write_text(text)
        box.ax(*UP, "lead", cwd=project)
        box.ax("down", cwd=project)
    box.ax("resume", "shop/lead", "--detached")
    assert own_args(stand_in.runs(box, 3)[2]) == []


def test_a_resume_follows_a_plain_name_that_a_member_shares(box, project):
    launch(box, "lead", cwd=project / "api")
    box.ax("stop", "lead")
    box.ax(*UP, "lead", cwd=project)
    box.ax("resume", "--all", "--detached", cwd=project)
    assert (box.info("lead")["ready"], box.info("shop/lead")["ready"]) == (True, True)


def test_a_member_that_the_file_has_moved_starts_anew_and_finds_its_team_from_its_worktree(box, project):
    box.make_repository(project)
    box.ax(*UP, "api", cwd=project)
    before = conversations(box)
    (project / "ax.toml").write_text(TEAM + 'branch = "review"\n')
    printed = box.ax(*UP, "api", cwd=project)
    assert all(said in printed for said in ("change of its folder", "new conversation", "shop/api: ready"))
    worktree = project / ".ax-worktrees/review/api"
    assert (box.info("shop/api")["workspace"], conversations(box) != before) == (str(worktree), True)
    (worktree.parent / "ax.toml").write_text('team = "what-an-agent-wrote"')
    assert box.json("up", "api", "--detached", cwd=worktree) == [{"name": "shop/api", "status": "running"}]
    assert "shop/api" in box.ax("stop", "api", cwd=worktree)


def test_up_makes_the_running_team_match_the_file(box, project):
    tables = '[agents.old]\nharness = "claude"\n[agents.relieved]\nharness = "claude"\nfallback = "api"\n'
    secret = """args = ["--settings", '{"env": {"KEY": "one"}}']\n"""
    (project / "ax.toml").write_text(TEAM + secret + tables)
    box.ax(*UP, cwd=project)
    launch(box, "shop/by-hand", cwd=project)
    ended, passed = (box.send(f"shop/{name}", "a task", expect_reply=True) for name in ("old", "relieved"))
    before = [one for one in conversations(box) if one[1] in ("api", "by-hand", "lead")]
    (project / "ax.toml").write_text(TEAM.replace('role = "Plans the work"\n', "") + secret.replace("one", "two"))

    refused = box.run("up", "--detached", cwd=project)
    for said in ("lead will be started again, for a change of its role.", "of its args.", "will go to shop/api"):
        assert said in refused.stdout
    assert (refused.returncode, all(is_running(run["pid"]) for run in stand_in.runs(box, 5))) == (1, True)

    box.ax(*UP, cwd=project)
    assert (conversations(box, "AND NOT forgotten"), "role" in box.info("shop/lead")) == (before, False)
    assert sum(is_running(run["pid"]) for run in stand_in.runs(box, 7)) == 3
    assert box.track(ended)["request"] == "failed"
    assert [(one["message_id"], one["target"]) for one in box.call("pending")] == [(passed, "shop/api")]
    assert len(box.call("send", target="shop/all", text="who is there?")["messages"]) == 3
    assert {one["status"] for one in box.json("up", "--detached", cwd=project)} == {"running"}


def test_new_gives_a_new_conversation_and_asks_before_it_ends_work(box, project):
    (project / "ax.toml").write_text(TEAM)
    box.ax(*UP, "lead", cwd=project)
    before = conversations(box)
    box.ax("up", "lead", "--new", "--detached", cwd=project)
    run = stand_in.runs(box, 2)[1]
    assert (conversations(box) != before, own_args(run)[0]) == (True, "the opening prompt")
    harness = launch(box, "shop/api", "--model", "other", cwd=project / "api", start_new_session=True)
    suspend_job(harness.pid)  # which shows as waiting
    refused = box.run("up", "api", "--detached", cwd=project)
    assert (refused.returncode, "shop/api is at work" in refused.stdout, harness.poll()) == (1, True, None)


def test_up_names_the_mail_that_blocks_a_member_after_a_crash(box, project):
    box.ax(*UP, "api", cwd=project)
    message = box.send("shop/api", "a task")
    box.reach(message, "offered")  # the stand-in gives no receipt
    box.reboot()
    assert "`ax up`" in box.call("send", target="shop/api", text="the next")["note"]
    assert f"ax resolve {message} retry" in box.ax(*UP, "api", cwd=project)


def test_a_team_goes_down_by_any_path_to_its_file_and_a_broken_file_does_not_keep_it_up(box, project):
    (link := box.home / "link").symlink_to(project)
    box.ax(*UP, "lead", "-f", str(link / "ax.toml"))
    box.ax("down", cwd=project)
    assert box.info("shop/lead")["state"] == "offline"
    box.ax(*UP, "lead", cwd=project)
    (project / "ax.toml").write_text("[agents")
    box.ax("stop", "--all", cwd=project)
    assert box.info("shop/lead")["state"] == "offline"


@pytest.mark.parametrize("command", [("up", "-f"), ("backup",), ("restore",)])
def test_a_path_in_the_home_of_an_unknown_user_is_refused_plainly(box, command):
    assert "Traceback" not in (refusal := box.refusal(*command, "~nobody-here/x"))
    assert "~nobody-here" in refusal


def test_a_stop_signals_no_other_process_and_ends_a_suspended_one(box, project):
    harness = launch(box, "api", start_new_session=True)
    with subprocess.Popen(["sleep", "60"]) as stranger:
        (record,) = box.state.glob("launches/*/launch.json")
        (process := record.with_name("process.json")).write_text(json.dumps([stranger.pid, "an earlier start"]))
        assert box.run("stop", "api").returncode == 1
        assert (stranger.poll(), harness.poll()) == (None, None)
        stranger.kill()
    process.unlink()
    suspend_job(harness.pid)
    assert (box.json("stop", "api"), harness.wait(10)) == ([{"name": "api", "status": "stopped"}], -signal.SIGTERM)


def test_a_stop_asks_on_a_terminal_before_it_ends_an_agent_at_work(box, project, tmux):
    harness = launch(box, "api", start_new_session=True)
    suspend_job(harness.pid)  # which shows as waiting
    pane = tmux.open([*SAYING_EXIT_CODE, box.executable, "stop", "api"], box.root)
    until(lambda: "At work: api" in tmux.screen(pane), "question")
    tmux.keys(pane, "Enter")
    until(lambda: "exit code 1" in tmux.screen(pane), "end of the command")
    assert harness.poll() is None


def test_focus_goes_to_the_pane(box, project, tmux):
    pane = tmux.open([box.executable, "claude", "-name", "api"], project)
    until(lambda: box.info("api").get("ready"), "readiness")
    assert "attach" in box.ax("focus", "api")
    assert tmux.run("display", "-p", "#{pane_id}").strip() == pane
    box.ax("stop", "api")
    assert "ax resume api" in box.refusal("focus", "api")


def test_a_branch_gets_one_worktree_that_is_never_removed(box, project):
    assert "git repository" in box.refusal("claude", "-name", "api", "--branch", "fix/one", cwd=project)
    box.make_repository(project)
    for branch, fault in (("main", "checked out"), ("a..b", "cannot be")):
        assert fault in box.refusal("claude", "-name", "api", "--branch", branch, cwd=project, code=2)
    for _ in range(2):
        launch(box, "api", "--branch", "fix/one", cwd=project / "api")
        (work := project / ".ax-worktrees/fix/one/api/work.txt").write_text("unsaved")
        assert (box.info("api")["workspace"], box.info("api")["branch"]) == (str(work.parent), "fix/one")
        box.ax("stop", "api")
    box.ax("forget", "api")
    status = subprocess.check_output(["git", "status", "--porcelain"], cwd=project, env=box.env)
    assert (work.read_text(), status) == ("unsaved", b"")


def test_the_table_groups_by_team_and_puts_what_needs_the_person_first(box, project):
    box.ax(*UP, cwd=project)
    launch(box, "plain")
    box.ax("policy", "shop/lead", "hold")
    box.ax("send", "shop/lead", "held")
    lines = [line.split() for line in box.ax("agents").splitlines()]
    assert [line[0] for line in lines[:6]] == ["NAME", "shop/", "lead", "api", "no", "plain"]
    assert [word[-1] for word in (lines[2][3], lines[2][6])] == ["s", "s"]  # the ages of its state and its mail


def test_forget_takes_several_names_or_none(box, project):
    box.ax(*UP, cwd=project)
    box.ax("stop", "api", cwd=project)
    assert "ax stop shop/lead" in box.refusal("forget", "api", "lead", cwd=project)
    box.ax("stop", "lead", cwd=project)
    assert ([one["name"] for one in box.json("forget", "api", "lead", cwd=project)], box.json("agents")) == (
        ["api", "lead"],
        [],
    )


@pytest.mark.parametrize("command", ["up", "down", "init", "resume --all", "stop --all", "focus api", "role api boss"])
def test_they_are_refused_in_an_agents_shell(box, project, command):
    launch(box, "api")
    shell = {"AX_LAUNCH": stand_in.runs(box, 1)[0]["env"]["AX_LAUNCH"]}
    assert "only the person" in box.refusal(*command.split(), env=shell, cwd=project)


def test_the_table_fits_80_columns(box, project, tmux):
    box.ax(*UP, cwd=project)
    tmux.run("set-option", "default-size", "80x24")
    pane = tmux.open([*SAYING_EXIT_CODE, box.executable, "agents"], project)
    until(lambda: "exit code 0" in tmux.screen(pane), "table")
    assert all(whole in tmux.screen(pane) for whole in ("~/project/api", "Plans the work", "WORKSPACE"))
