"""`ax log` in each of its forms, and `ax agents --watch`."""

import json
import subprocess
import sys
import time
from datetime import date, timedelta

import pytest

from tests.rig.crowd import Extra
from tests.rig.terminal import until


def texts(box, *words):
    return [json.loads(line)["text"] for line in box.ax("log", "--json", *words).splitlines()]


def test_a_pipe_gets_no_padding_and_keeps_its_tabs(box):
    box.send("user", "x" * 2000 + "\n\tindented\n\nshort" + "\nline" * 10)
    shown = box.ax("log")
    assert "\n  \tindented\n\n  short\n" in shown
    assert len(shown) < 2300 and not any(line.endswith(" ") for line in shown.splitlines())


@pytest.mark.parametrize("command", ["agents", "doctor", "pending"])
def test_no_listing_pads_its_lines_on_a_pipe(box, web, command):
    box.send("web", "a question", awaited=True)
    lines = box.run(command).stdout.splitlines()
    assert len(lines) > 1 and [line for line in lines if line.endswith(" ")] == []


def test_a_terminal_gets_wrapped_lines_that_stay_indented(box, tmux):
    tmux.run("set-option", "default-size", "60x24")
    box.send("user", "word " * 30 + "y" * 100)
    pane = tmux.open(["sh", "-c", "ax log; sleep 60"], box.root)
    screen = until(lambda: (seen := tmux.run("capture-pane", "-p", "-t", pane)).count("y") >= 100 and seen, "the text")
    lines = [line for line in screen.splitlines() if "word" in line or "yy" in line]
    assert (len(lines), {line[:2] for line in lines}, screen.count("word")) == (5, {"  "}, 30)


def test_one_line_shows_the_text_around_each_match(box):
    box.send("user", f"{'filler ' * 50}the Café deadlocks\nagain {'filler ' * 50}an undead cafeteria {'filler ' * 50}")
    (line,) = box.ax("log", "--oneline", "cafe", "dead").splitlines()
    assert "the Café deadlocks again" in line and "undead cafeteria" in line
    assert line.count("…") == 3 and len(line) < 260
    assert box.ax("log", "--oneline").rstrip().endswith("filler f…")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--since", "yesterday"], ["yesterday", "today"]),
        (["--since", "Today"], ["today"]),
        (["--since", "0:00"], ["today"]),
        (["--since", "3 days ago"], ["yesterday", "today"]),
        (["--since", f"{date.today() - timedelta(1):%A}"], ["yesterday", "today"]),
        (["--since", f"{date.today() - timedelta(1)}", "--until", "today", "--all"], ["yesterday"]),
        (["--until", "yesterday"], ["last week"]),
    ],
)
def test_days_and_dates(box, words, expected):
    for text, days in (("last week", 7), ("yesterday", 1), ("today", 0)):
        box.sql(f"UPDATE messages SET sent_at = sent_at - {days * 86_400} WHERE id = '{box.send('user', text)}'")
    assert texts(box, *words) == expected


def test_a_team_and_markdown_for_any_selection(box):
    lead, _, writer = (Extra(box, name) for name in ("shop/lead", "shop/api", "blog/writer"))
    lead.send("api", "inside"), writer.send("shop/api", "across"), writer.send("user", "outside")
    assert texts(box, "--team", "shop") == ["inside", "across"]
    assert texts(box, "--team", "shop", "--agent", "blog/writer") == ["across"]
    document = box.ax("log", "--team", "blog", "--markdown")
    assert document.startswith("# Messages\n") and document.count("\n## ") == 2
    assert "no agent has ever been in a team" in box.refusal("log", "--team", "shpo")


def test_a_long_history_is_streamed(box):
    box.configure("[limits]\nsends_per_minute = 0\nthread_depth = 1000")
    lead, api = Extra(box, "lead"), Extra(box, "api")
    first = last = lead.send("api", "0")["message_id"]
    for number in range(1, 500):
        last = (api if number % 2 else lead).reply(last, f"{number} " + "word " * 13_000)["message_id"]
    measure = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"
    )
    for words, count in (
        (["--all", "--json"], 500),
        (["--thread", first], 500),
        (["-n", "300", "--markdown", "word"], 300),
    ):
        *lines, peak = subprocess.check_output(
            [sys.executable, "-c", measure, box.executable, "log", *words], env=box.env
        ).splitlines()
        numbers = [int(line.split(b" word")[0].rpartition(b'"')[2]) for line in lines if b" word" in line]
        assert numbers == list(range(max(500 - count, 1), 500))
        assert int(peak) * (1 if sys.platform == "darwin" else 1024) < 30 << 20


def test_a_script_waits_for_an_agent_to_go_idle(box):
    api, other = Extra(box, "api", state="busy"), Extra(box, "other")
    watcher = box.start("agents", "api", "--watch", "--json")
    script = subprocess.Popen(["sh", "-c", "ax agents api --state idle --watch --json | grep -q name"], env=box.env)
    assert [agent["state"] for agent in json.loads(watcher.stdout.readline())] == ["busy"]
    other.show("busy")
    time.sleep(0.5)
    assert script.poll() is None
    api.show("idle")
    assert [agent["state"] for agent in json.loads(watcher.stdout.readline())] == ["idle"]
    assert script.wait(30) == 0


def test_watching_goes_on_across_a_restart_of_the_broker(box, web):
    watcher = box.start("agents", "--watch", "--json")
    watcher.stdout.readline()
    box.kill_broker()
    web.close()
    until(lambda: json.loads(watcher.stdout.readline())[0]["state"] == "offline", "its end")
