"""Conventions of the command line, and the commands that only look."""

import json
import os
import subprocess

import psutil
import pytest

from agent_exchange._cli.catalog import COMMANDS, HelpWanted, run_command
from tests.conftest import needs
from tests.rig import stand_in
from tests.rig.mcp_client import McpClient
from tests.rig.processes import matching
from tests.rig.terminal import until

HOSTILE = "[red]markup[/red] :smile: \x1b]0;title\x07 \x1b[2J ``` \u202e"


def test_bare_ax_lists_the_daily_commands_and_leads_to_all_and_each_has_examples(box):
    overview = box.ax()
    assert 0 < sum(f"  ax {command} " in overview for command in COMMANDS) <= 20
    assert "`ax help all`" in overview
    everything = box.ax("help", "all")
    assert all(f"  ax {command} " in everything for command in COMMANDS)
    assert "claude|codex|copilot|gemini|grok|kilo|opencode|pi" in overview
    assert "examples:" in box.ax("help", "send")
    for command in COMMANDS.keys() - {"help"}:
        with pytest.raises(HelpWanted) as wanted:
            run_command(command, ["--help"])
        assert "examples:" in wanted.value.parser.format_help()
    assert not box.state.exists()


@pytest.mark.parametrize(
    ("words", "code", "advice"),
    [
        (["agnets"], 2, "Did you mean `ax agents`?"),
        (["cluade", "-name", "a"], 2, "Did you mean `ax claude`?"),
        (["send", "usre", "hi"], 1, 'The person is "user"'),
        (["send", "user"], 2, "usage: ax send"),
        (["send", "user", "hi", "--ttl", "soon"], 2, "not a length of time"),
        (["status", "msg_nonesuch"], 1, "See `ax log`"),
        (["log", "--since", "last week"], 2, "neither an age"),
        (["log", "--markdown", "--oneline"], 2, "only one of"),
        (["inbox"], 2, "needs a terminal"),
        (["attach", "-name", "user"], 2, "reserved"),
    ],
    ids=str,
)
def test_a_mistake_gets_advice_and_no_traceback(box, words, code, advice):
    assert advice in box.refusal(*words, code=code)


def test_a_closed_pipe_is_no_error_to_print(box):
    box.send("user", "x" * 60_000)
    for words in (["log"], ["log", "--json"], ["help"]):
        reader, writer = os.pipe()
        os.close(reader)
        assert box.start(*words, stdout=writer).communicate()[1] == b""
        os.close(writer)


def test_a_config_as_people_save_it_works_and_a_wrong_one_is_named(box):
    box.configure("\ufeff# mine\r\n[limits]\r\nmessage_bytes = 5\r\n")
    assert "limit of 5" in box.refusal("send", "user", "sixsix")
    for text, named in (
        ("[limits]\nmessage_byte = 5", "message_byte"),
        ("[limits]\nbacklog = 'many'", "limits.backlog"),
        ("[agents]\nfollow = yes", "line 2"),
    ):
        box.configure(text)
        assert named in box.refusal("agents")
    box.configure("")
    assert box.ax("send", "user", "sixsix")


def test_the_log_filters_and_searches(box, web):
    request = box.send("web", "Is the LOCKING naïve?")
    reply = web.call("reply", message_id=web.wake()["message_id"], text='It is "fine" AND safe')["message_id"]
    note = box.send("user", "a note to self")

    def found(*words):
        return [json.loads(line)["message_id"] for line in box.ax("log", "--json", *words).splitlines()]

    assert found() == found("--since", "1h") == found("--until", "2999-01-01") == [request, reply, note]
    assert found("--agent", "WEB") == found("--thread", reply) == [request, reply]
    assert found("lock", "naive") == found("--state", "acknowledged") == [request]
    assert found('"fine AND') == found("--state", "queued", "--agent", "web") == [reply]
    assert (found("-n", "1"), found("--until", "1h"), found("*")) == ([note], [], [])
    assert box.events(reply) == ["queued"]


def test_the_log_follows_across_a_restart_of_the_broker(box):
    box.send("user", "before")
    follower = box.start("log", "--follow", "--json")
    assert json.loads(follower.stdout.readline())["text"] == "before"
    box.send("user", "during")
    assert json.loads(follower.stdout.readline())["text"] == "during"
    box.kill_broker()
    box.send("user", "after")
    assert json.loads(follower.stdout.readline())["text"] == "after"


def test_a_message_is_shown_as_text_and_never_obeyed(box):
    message = box.send("user", HOSTILE)
    markdown = box.ax("log", "--thread", message, "--markdown")
    for shown in (box.ax("log"), markdown):
        assert "[red]markup[/red] :smile: \\x1b]0;title\\x07 \\x1b[2J ``` \\u202e" in shown
    assert markdown.count("\n````") == 2
    assert box.json("log")["text"] == HOSTILE


def test_no_color_is_obeyed(box, web, tmux):
    def colours(*variables):
        pane = tmux.open([*variables, "sh", "-c", "ax agents; sleep 60"], box.root)
        until(lambda: "idle" in tmux.screen(pane), "table")
        return "\x1b[32m" in tmux.run("capture-pane", "-e", "-p", "-t", pane)

    assert (colours(), colours("NO_COLOR=1")) == (True, False)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_knows_commands_names_and_options(box, tmux, shell):
    needs(shell)
    McpClient.ready(box, "reviewer")
    start = {
        "bash": (["bash", "--norc"], 'eval "$(ax completion bash)"'),
        "zsh": (["zsh", "-f"], 'autoload compinit; compinit -u; eval "$(ax completion zsh)"'),
        "fish": (["fish", "--no-config"], "ax completion fish | source"),
    }
    pane = tmux.open(start[shell][0], box.root)
    tmux.keys(pane, f"{start[shell][1]}; expr 6000 + 42", "Enter")
    until(lambda: "6042" in tmux.screen(pane), "prompt")
    for typed, line in (("ax sen", "ax send"), ("rev", "ax send reviewer"), ("--tt", "ax send reviewer --ttl")):
        tmux.keys(pane, "--", typed, "Tab")
        until(lambda line=line: line in tmux.screen(pane), line, 20)


def test_completion_follows_each_commands_parser(box):
    box.ax("attach", "-name", "web")
    message = box.send("web", "hello")
    offers = {
        "policy web h": ["hold"],
        "send --from ci w": ["web"],
        "send web w": [],
        "log --state exp": ["expired"],
        "log --thread m": [message],
        "forward --json m": [message],
        "forward msg_x w": ["web"],
        "stop api w": ["web"],
        "attach --wake c": ["channel"],
        "wait --t": ["--timeout"],
        "claude -name w": ["web"],
    }
    assert {line: box.ax("_complete", *line.split()).split() for line in offers} == offers


def demo_processes(box):
    """They have a home of their own."""
    return matching(psutil.process_iter(), lambda one: one.environ().get("HOME", "").startswith(f"{box.root}/tmp/"))


def test_the_demo_lands_three_tasks_past_a_failed_check_and_a_conflict_and_leaves_nothing(box):
    (box.home / ".gitconfig").write_text("[commit]\ngpgsign = true\n")
    shown = box.ax("demo")
    assert [shown.count(said) for said in ("the check fails", "conflicts with main", "landed it", "woken once")] == [
        *(1, 1, 3, 1)
    ]
    assert all(task in shown.partition("On main:")[2] for task in ("tax of 20%", "discount of 10%", "shipping of 5"))
    until(lambda: not box.processes() and not demo_processes(box), "end of the demo's processes", 10)
    assert (box.state.exists(), list((box.root / "tmp").iterdir())) == (False, [])


def test_the_doctor_fails_only_on_a_real_problem(box, web):
    def problems():
        done = box.run("doctor", "--json")
        found = [one["text"] for one in json.loads(done.stdout)["findings"] if one["level"] == "problem"]
        assert done.returncode == bool(found)
        return " ".join(found)

    stand_in.install(box)
    assert problems() == ""
    assert "its inbox socket. AX was tested with" in box.ax("doctor")
    stand_in.install(box, version="1.0.0")
    message = box.send("web", "then the crash")
    web.wake()
    web.close(kill=True)
    assert all(remedy in problems() for remedy in ("npm install -g @anthropic-ai", f"ax resolve {message} retry"))
    box.state.chmod(0o777)
    assert "chmod 700" in problems()
    box.state.chmod(0o700)


@pytest.mark.parametrize(("answers", "code"), [(str, 0), (lambda text: "what token?", 1)], ids=["token", "none"])
def test_the_doctor_makes_a_round_trip(box, web, answers, code):
    doctor = box.start("doctor", "web", stdin=subprocess.DEVNULL)
    letter = web.wake()
    web.call("reply", message_id=letter["message_id"], text=answers(letter["text"]))
    assert (b"token" in doctor.communicate()[0], doctor.returncode) == (True, code)
