"""Whatever options a harness's real `--help` offers, a resume has them exactly, or is refused."""

import json
import re
import shlex
import subprocess
import tomllib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_exchange._launch.launcher import passes_through
from agent_exchange._launch.options import EarlierOptions, read_arguments, to_store, without_opening
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._team.file import compose
from agent_exchange.adapter import _registry
from tests.rig.world import HARNESSES, INSTALLED

pytestmark = pytest.mark.live

PROMPT = "the opening prompt"
VALUES = ["rules.md", "Read(./.env)", "a key and a token", '{"permissions": {"deny": ["Bash"]}}', '{"env": 1}', "x=y"]
# All that a resume may drop: what opens a conversation, or chooses it or its folder.
OF_ONE_LAUNCH = {
    "claude": "-c --continue -r --resume --session-id --from-pr --teleport --fork-session -w --worktree --file "
    "-n --name",
    "codex": "-C --cd -i --image",
    "grok": "-c --continue -r --resume -s --session-id --cwd --fork-session --restore-code -w --worktree "
    "--worktree-ref",
    "opencode": "-c --continue -s --session --fork --prompt",
    "kilo": "-c --continue -s --session --fork --prompt --cloud-fork",
    "copilot": "--continue -r --resume --session-id -C -i --interactive --attachment --fleet -n --name",
    "qwen": "-c --continue -r --resume --session-id --fork-session -i --prompt-interactive",
    "pi": "-c --continue -r --resume --session --session-id --fork -n --name",
}
_ENTRY = re.compile(r"^ {2,6}(--?\w[\w-]*(?:, +-[\w-]+)*)( [<\[]\S+)?(.*(?:\n {8,}.*)*)", re.MULTILINE)


def offered(name, home):
    """Each flag, and how many values the test gives it."""
    env = {"HOME": str(home), "PATH": f"{INSTALLED / 'bin'}:/usr/bin:/bin"}
    done = subprocess.run([name, "--help"], env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    for flags, value, about in _ENTRY.findall(done.stdout + done.stderr):
        takes_list = "..." in value or "[array]" in about
        count = 2 if takes_list else int(bool(value or re.search(r"\[(string|number)\]", about)))
        yield from ((flag, count) for flag in re.split(", +", flags))


def launchable(harness, words):
    with suppress(UsageError):
        arguments = read_arguments(harness, words)
        return not passes_through(harness, arguments) and bool(harness.check(arguments))
    return False


@pytest.mark.parametrize("name", HARNESSES)
def test_a_resume_and_a_team_file_have_each_option_exactly_or_are_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    harness, flags = _registry.load(_registry.installed()[name]), dict(offered(name, tmp_path))
    assert len(flags) > 20
    usable = {flag: count for flag, count in flags.items() if launchable(harness, [flag, *["x"] * count])}
    assert [flag for flag in usable if not read_arguments(harness, []).knows(flag)] == []

    def check(options, prompt):
        arguments = read_arguments(harness, [*prompt, *(word for option in options for word in option)])
        lasting = [option for option in options if option[0] not in OF_ONE_LAUNCH[name].split()]
        wanted = [word for option in lasting for word in option]
        stored = json.loads(json.dumps(to_store(harness, arguments)))
        place = {"workspace": str(tmp_path), "folder": str(tmp_path), "role": "", "branch": ""}
        session = {"address": "a", "harness": name, "options": stored, "is_headless": False, **place}
        text, incomplete = compose(tmp_path, "team", [session])
        members = tomllib.loads(text).get("agents", {})
        try:
            assert EarlierOptions(harness, session).exactly() == wanted
        except AxError as refusal:
            command = shlex.split(refusal.message.splitlines()[1])
            assert ({option[0] for option in lasting} - {"--config"} <= set(command), members) == (True, {})
            assert incomplete == ["a"]
        else:
            assert members["a"].get("args", []) == without_opening(harness, arguments) == wanted

    for flag, count in usable.items():
        check([[flag, *VALUES[:count]]], [PROMPT])
        if not count:  # the next word is not its value
            assert PROMPT not in str(to_store(harness, read_arguments(harness, [flag, PROMPT])))

    def with_values(flag):
        count = usable.get(flag, 1)
        return st.lists(st.sampled_from(VALUES), min_size=count, max_size=count).map(lambda values: [flag, *values])

    options = st.lists(st.sampled_from([*usable, "--of-a-later-version"]).flatmap(with_values), max_size=5)
    settings(max_examples=40, deadline=None)(given(options, st.sampled_from([[], [PROMPT]]))(check))()
