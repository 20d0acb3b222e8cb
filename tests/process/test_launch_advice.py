"""Each command that a launch advises is run here, and does what was promised."""

import json
import time
from pathlib import Path

import pytest

from agent_exchange.adapter import Wake
from tests.conftest import needs
from tests.rig import stand_in
from tests.rig.advice import after, follow, quoted
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import until

AT_ONCE = {"STAND_IN_SECONDS": "0"}


def converse(box, harness, folder, *words):
    """Leave `api` offline, with a conversation in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README").touch()
    stand_in.install(box, harness)
    box.ax(harness, "-name", "api", *words, cwd=folder, env=AT_ONCE)
    until(lambda: box.info("api")["state"] == "offline", "exit")
    box.sql("UPDATE agents SET conversation = 'the-first' WHERE name = 'api'")
    box.stop_broker()
    return folder


def test_gemini_in_a_terminal_is_refused_with_the_ways_that_work(box):
    said = box.refusal("gemini", "-name", "api", code=2)
    assert ("Add --headless" in said, "`ax help attach`" in said) == (True, True)
    assert box.call("agents")["agents"] == []


def last_run(box):
    """Its folder, and whether it was to reopen the conversation."""
    run = stand_in.runs(box)[-1]
    return Path(run["cwd"]), any("the-first" in word for word in run["args"])


@pytest.mark.parametrize(("harness", "linked"), [("claude", False), ("claude", True), ("opencode", True)])
def test_a_renamed_folder_keeps_its_conversation_and_its_mail(box, harness, linked):
    old = converse(box, harness, box.root / "work")
    message = box.send("api", "still for this project")
    new = old.rename(box.root / "renamed")
    if linked:
        old.symlink_to(new)
    assert box.run(harness, "-name", "api", cwd=new, env=AT_ONCE).stderr == ""
    assert (last_run(box), box.events(message)) == ((new, True), ["queued"])
    box.ax("resume", "api", env=AT_ONCE)
    assert (len(stand_in.runs(box)), last_run(box)) == (3, (new, True))


def test_an_agent_can_be_resumed_before_its_waker_has_noticed_the_exit(box):
    converse(box, "opencode", box.root / "work")
    with box.start("resume", "api") as harness:
        until(lambda: len(stand_in.runs(box)) == 2 and box.ax_processes("_waker"), "a waker")
        time.sleep(2)  # for it to take its lease, which nothing shows
        wakers = box.ax_processes("_waker")
        for waker in wakers:
            waker.suspend()
        harness.kill()
    with box.start("resume", "api", env=AT_ONCE) as again:
        time.sleep(2)
        for waker in wakers:
            waker.resume()
        said = again.communicate()
    assert (again.returncode, len(stand_in.runs(box))) == (0, 3), said


def test_a_harness_that_cannot_move_is_told_of_the_link_each_time_that_it_is_missing(box):
    old = converse(box, "opencode", box.root / "my projects/it's here")
    new = old.parent.rename(box.root / "other") / old.name
    for _ in range(2):  # first with nothing above the old path, and then with a link that leads nowhere
        refusal = box.refusal("opencode", "-name", "api", cwd=new)
        assert "which is gone" in refusal
        follow(box, after(refusal, "To resume it here"), env=AT_ONCE)
        assert last_run(box) == (new, True)
        new = new.rename(f"{new}-again")


@pytest.mark.parametrize("linked", [False, True])
def test_a_harness_that_follows_no_link_is_told_to_move_the_folder_back(box, linked):
    old = converse(box, "pi", box.root / "my work")
    new = old.rename(box.root / "renamed")
    if linked:
        old.symlink_to(new)
    refusal = box.refusal("pi", "-name", "api", cwd=new)
    old.unlink(missing_ok=True)
    new.rename(old)
    follow(box, after(refusal, "move the folder back and run"), env=AT_ONCE)
    assert last_run(box) == (old, True)


def test_a_new_folder_is_not_taken_for_one_that_was_deleted(box):
    old = converse(box, "claude", box.root / "work")
    message = box.send("api", "drop the table")
    (old / "README").unlink()
    new = old.rename(box.root / "another")  # as when a new folder gets the old one's inode
    done = box.run("claude", "-name", "api", cwd=new, env=AT_ONCE)
    assert "which is gone" in done.stderr
    held = box.run(*after(done.stderr, "To start afresh here").split()[4:], cwd=new, env=AT_ONCE).stderr
    assert last_run(box) == (new, False)
    assert message in follow(box, quoted(held, "ax log") + " --json")
    reason = box.track(message)["reason"]
    follow(box, quoted(held, "ax resolve").replace("ID", message))
    assert ("offline" in reason, "offline" in box.track(message)["reason"]) == (False, True)


def test_resume_says_how_to_find_a_moved_folder(box):
    new = converse(box, "claude", box.root / "work", "--tools", "x").rename(box.root / "renamed")
    launch = quoted(box.refusal("resume", "api"), "ax claude")
    follow(box, launch, new, AT_ONCE)
    assert (last_run(box), stand_in.runs(box)[-1]["args"][-2:]) == ((new, True), ["--tools", "x"])


def test_a_branchs_worktree_is_found_again_after_its_project_is_renamed(box):
    needs("git")
    (old := box.root / "work").mkdir()
    box.make_repository(old)
    new = converse(box, "claude", old, "--branch", "fix").rename(box.root / "renamed")
    box.ax("claude", "-name", "api", "--branch", "fix", cwd=new, env=AT_ONCE)
    assert (last_run(box), old.exists()) == ((new / ".ax-worktrees/fix", True), False)


@pytest.mark.parametrize("first", ["claude", "opencode"])
def test_both_ways_out_of_a_clash_work_from_wherever_the_shell_is(box, first):
    home = converse(box, first, box.root / "one two")
    (other := box.root / "other").mkdir()
    stand_in.install(box, "opencode")
    refusal = box.refusal("opencode", "-name", "api", str(other))
    follow(box, after(refusal, "To resume it"), env=AT_ONCE)
    assert last_run(box) == (home, True)
    follow(box, after(refusal, "To start afresh here"), env=AT_ONCE)
    assert last_run(box) == (other, False)


def test_the_name_of_an_attached_program_is_not_said_to_be_resumable(box):
    stand_in.install(box)
    McpClient.ready(box, "api")
    box.reboot()
    refusal = box.refusal("claude", "-name", "api")
    assert "ax attach" not in refusal
    follow(box, after(refusal, "To start afresh here"), env=AT_ONCE)
    assert last_run(box) == (box.root, False)


@pytest.mark.parametrize(
    "words", [["claude", "-p", "hi"], ["codex", "exec", "hi"], ["grok", "-p", "hi"], ["opencode", "run"]], ids=" ".join
)
def test_a_name_that_has_no_effect_is_pointed_out(box, words):
    harness, *native = words
    stand_in.install(box, harness)
    assert box.run(harness, *native, env=AT_ONCE).stderr == ""
    done = box.run(harness, "-name", "api", *native, env=AT_ONCE)
    assert (done.stdout, stand_in.runs(box)[-1]["args"]) == ("", native)
    assert f"with `{native[0]}`" in done.stderr
    assert quoted(done.stderr, "ax ") == f"ax {harness} -name api"


def test_a_launch_with_no_name_shows_one_that_works(box):
    stand_in.install(box)
    follow(box, quoted(box.refusal("claude", code=2), "ax "), env=AT_ONCE)
    assert box.info("api")["harness"] == "claude"


def test_the_rest_of_a_drawn_message_is_where_the_preview_says(box, web):
    text = "".join(f"line-{number}\n" for number in range(300))
    preview = Wake(f"{box.send('web', text)}.1", "", letter={"text": text}).preview()
    assert "line-299" not in preview
    assert "line-299" in follow(box, quoted(preview, "ax log"))


@pytest.mark.parametrize("denial", [{"permission": {"*": "deny"}}, {"tools": {"ax_*": False}}], ids=str)
def test_the_doctors_rule_for_opencode_ends_the_denial_and_still_asks_before_a_spawn(box, denial):
    stand_in.install(box, "opencode")
    (project := box.root / "project").mkdir()
    (box.root / "opencode.json").write_text(json.dumps(denial))
    (file := project / "opencode.json").write_text(json.dumps(denial))

    def problems():
        found = json.loads(box.run("doctor", "--json", cwd=project).stdout)["findings"]
        return [finding["text"] for finding in found if finding["level"] == "problem"]

    (problem,) = problems()
    rules = json.loads("{" + quoted(problem, '"ax') + "}")
    assert (str(file) in problem, rules["ax_spawn_agent"]) == (True, "ask")
    file.write_text(json.dumps(denial | {"permission": denial.get("permission", {}) | rules}))
    assert problems() == []


def test_a_saved_sandbox_of_groks_is_refused_with_a_way_on(box):
    converse(box, "claude", work := box.root / "work")
    box.sql("UPDATE agents SET harness = 'grok' WHERE name = 'api'")
    (session := box.home / ".grok/sessions/project/the-first").mkdir(parents=True)
    (session / "summary.json").write_text('{"sandbox_profile": "strict"}')
    box.program("grok", '#!/bin/sh\nif [ "$1" = agent ]; then touch "$4"; else echo "$@"; fi\n')
    refusal = box.refusal("grok", "-name", "api", cwd=work, code=2)
    assert "sandbox 'strict'" in refusal
    assert "sandbox 'strict'" in box.refusal("grok", "-name", "web", "-r", "the-first", code=2)
    assert "--session-id=" in follow(box, quoted(refusal, "ax grok"), work)


def test_claudes_own_allowlist_is_named_at_the_launch_and_by_the_doctor(box):
    stand_in.install(box)
    (box.home / ".claude").mkdir()
    (file := box.home / ".claude/settings.json").write_text('{"allowedMcpServers": [], "disableAllHooks": true}')
    refusal = box.refusal("claude", "-name", "api", code=2)
    assert f"{file} sets allowedMcpServers" in refusal
    assert f"{file} sets allowedMcpServers" in box.run("doctor", "--json").stdout
    entry = json.loads(refusal[refusal.index("{") : refusal.index("}") + 1])
    file.write_text(json.dumps({"allowedMcpServers": [entry], "disableAllHooks": True}))
    done = box.run("claude", "-name", "api", env=AT_ONCE)
    assert (done.returncode, f"{file} sets disableAllHooks" in done.stderr) == (0, True)
