"""Commands in odd surroundings work, or say what is wrong. None shows a traceback or a bare errno."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_exchange._cli.catalog import COMMANDS
from tests.rig import stand_in
from tests.rig.installation import Installation
from tests.rig.terminal import until

ASCII = "LC_ALL=POSIX PYTHONCOERCECLOCALE=0 PYTHONUTF8=0"
SURROUNDINGS = {
    "no stdin or stdout": "{} <&- >&-",
    "no streams": "{} <&- >&- 2>&-",
    "ascii": f"{ASCII} {{}}",
    "deleted folder": "mkdir gone$$ && cd gone$$ && rmdir ../gone$$ && {}",
}
if sys.platform == "linux":  # macOS has neither this device nor such names
    SURROUNDINGS["full disk"] = "{} >/dev/full"
    SURROUNDINGS["folder not UTF-8"] = "mkdir -p $(printf 'caf\\351') && cd $(printf 'caf\\351') && {}"
LINES = [
    *("send web naïve", "send web -", "ask web 🦊 --timeout 0", "wait {id} --timeout 0", "status {id}", "role web é🦊"),
    *("agents", "pending", "log", "log --thread {id} --markdown", "log --json", "inbox", "links", "help", "wait -h"),
    *(
        "init",
        "up",
        "resume web",
        "backup copy",
        "hub init --dir hub --existing",
        "link box --via false",
        "attach -name a$$",
    ),
    *("claude -name c$$", "spawn claude -name peer"),
]


def shell(box, script):
    env = box.env | {"STAND_IN_SECONDS": "0"}
    done = subprocess.run(["sh", "-c", script], env=env, cwd=box.root, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, done.stdout, done.stderr.decode(errors="replace")


def is_clear(code, said):
    return code in (0, 1, 2, 3) and not re.search("Traceback|Errno|Exception|malformed|system refused", said)


@pytest.mark.parametrize("surroundings", SURROUNDINGS)
def test_every_kind_of_command(box, web, surroundings):
    stand_in.install(box)
    message = web.send("user", "naïve → 🦊", expect_reply=True)
    lines = [SURROUNDINGS[surroundings].format(f"ax {line.format(id=message)}") for line in LINES]
    outcomes = {line: shell(box, line) for line in lines}
    assert {line: said for line, (code, _, said) in outcomes.items() if not is_clear(code, said)} == {}
    assert web.wake()["text"] == "naïve"


def test_what_a_narrow_encoding_cannot_show_is_escaped_but_a_piped_reply_is_exact(box, web):
    question = box.send("web", "🦊?")
    web.call("reply", message_id=question, text="naïve 🦊")
    assert b"na\\xefve \\U0001f98a" in shell(box, f"{ASCII} ax log")[1]
    assert shell(box, f"{ASCII} ax wait {question}")[1] == "naïve 🦊\n".encode()


@pytest.mark.parametrize(
    ("surroundings", "cause"), [("deleted folder", "has been deleted"), ("folder not UTF-8", "Rename it")]
)
def test_a_launch_names_the_trouble_with_its_folder(box, surroundings, cause):
    stand_in.install(box)
    if surroundings not in SURROUNDINGS:
        pytest.skip("this file system takes no such name")
    assert cause in shell(box, SURROUNDINGS[surroundings].format("ax claude -name api"))[2]
    assert box.json("agents") == []


def test_an_empty_name_is_refused_by_every_command(box, web):
    stand_in.install(box)
    takers = [command for command in COMMANDS if command not in ("demo", "inbox", "log", "help", "version")]
    lines = [f"ax {command} '' {more}" for command in takers for more in ("", "hold")]
    lines += [f"ax {start} -name ''" for start in ("claude", "attach", "spawn claude")]
    lines += ["ax send web hi --from ''", "ax log --agent ''", "ax log --thread ''", "ax send web hi --key ''"]
    outcomes = {line: shell(box, line) for line in lines}
    assert {
        line: (code, said) for line, (code, _, said) in outcomes.items() if not code or not is_clear(code, said)
    } == {}


def test_stopping_the_broker_troubles_no_command(box, web):
    followers = [box.start("log", "--follow"), box.start("ask", "web", "ping")]
    letter = web.wake()
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(
            pool.map(lambda words: shell(box, words), ["ax broker stop", "ax broker stop", "ax agents"] * 6)
        )
    assert [(code, said) for code, _, said in outcomes if code or said] == []
    web.call("reply", message_id=letter["message_id"], text="pong")
    assert followers[1].communicate(timeout=30)[0] == b"pong\n"
    until(lambda: b"pong" in followers[0].stdout.readline(), "the reply in the log")


def test_a_missing_ps_is_named(more_boxes, tmp_path):
    installation = Installation(tmp_path)
    installation.change("_system/process.py", '"/bin:/usr/bin:/sbin:/usr/sbin"', '"/nonesuch"')
    said = more_boxes(scripts=installation.scripts).run("doctor", env={"PATH": "/nonesuch"}).stdout
    assert re.search("problem .* needs the command `ps`. Install it", said)


class TestMakingTheEnvironment:
    """`python3` is too old, as on a stock macOS."""

    @pytest.fixture(autouse=True)
    def _old_python(self, box):
        box.program("python3", '#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.6')
        for tool in ("rm", "ls", "cat", "grep", "mkdir"):
            (box.bin / tool).symlink_to(shutil.which(tool))

    def make(self, box):
        script = Path(__file__).parents[2] / "scripts/make-venv"
        return subprocess.run([script, box.root / "env"], env={"PATH": box.bin}, capture_output=True, text=True)

    def test_it_says_what_to_install_and_leaves_nothing(self, box):
        done = self.make(box)
        assert (done.returncode, (box.root / "env").exists()) == (1, False)
        assert (
            "needs Python 3.11 or newer, and python3 is Python 3.9.6" in done.stderr and "brew install" in done.stderr
        )

    def test_it_finds_a_newer_one_and_replaces_a_broken_environment(self, box):
        (box.root / "env/bin").mkdir(parents=True)
        (box.root / "env/pyvenv.cfg").touch()
        (box.root / "env/bin/python").symlink_to(box.bin / "python3")
        (box.bin / "python3.12").symlink_to(os.path.realpath(sys.executable))
        assert self.make(box).returncode == 0
        assert os.path.realpath(box.root / "env/bin/python") == os.path.realpath(sys.executable)

    def test_it_turns_to_uv(self, box):
        box.program("uv", f'#!/bin/sh\necho "$@" > {box.root}/asked')
        assert (self.make(box).returncode, ">=3.11" in (box.root / "asked").read_text()) == (0, True)

    def test_it_removes_no_other_folder(self, box):
        (box.root / "env").mkdir()
        (box.root / "env/mine").touch()
        assert (self.make(box).returncode, (box.root / "env/mine").exists()) == (1, True)
