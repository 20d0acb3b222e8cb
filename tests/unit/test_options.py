"""What a resume repeats of a launch's arguments."""

import shlex

import pytest

from agent_exchange._launch.options import EarlierOptions, read_arguments, to_store, without_opening
from agent_exchange._protocol.errors import AxError
from agent_exchange.adapter import _registry


@pytest.fixture(autouse=True)
def _no_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in ("CODEX_HOME", "GROK_HOME", "GROK_SANDBOX", "OPENCODE_PURE", "AX_CLAUDE_WAKE"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize(
    ("typed", "kept", "secret"),
    [
        ("claude 'fix it' --permission-mode acceptEdits -w feature", "--permission-mode acceptEdits", ""),
        ("claude --disallowedTools Bash Edit --resume abc --fork-session -- prompt", "--disallowedTools Bash Edit", ""),
        ('claude --settings mine.json --mcp-config \'{"a": "b"}\'', "--settings mine.json", "--mcp-config"),
        ("codex resume --last -m big -i a.png b.png -C /elsewhere", "-m big", ""),
        (
            "codex -c tool_output_token_limit=9000 -c x.bearer_token=abc",
            "-c tool_output_token_limit=9000",
            "-c x.bearer_token=",
        ),
        (
            "codex --config=base_url=https://me:pw@host -cmcp_servers.x.env.A=b --yolo",
            "--yolo",
            "-c base_url= -c mcp_servers.x.env.A=",
        ),
        ("grok --cwd /elsewhere -s abc --effort high 'a prompt'", "--effort high", ""),
        ("opencode project --prompt hello --agent plan -c", "--agent plan", ""),
        ("pi --api-key abc --model one --continue hello", "--model one", "--api-key"),
        ("pi -nbt --plan --of-an-extension hunter2 --other=hunter2", "-nbt --plan", "--of-an-extension --other"),
    ],
)
def test_options_are_kept_without_prompts_conversations_or_secrets(typed, kept, secret):
    name, *words = shlex.split(typed)
    harness = _registry.load(_registry.installed()[name])
    stored = to_store(harness, read_arguments(harness, words))
    assert (" ".join(map(shlex.join, stored["kept"])), " ".join(stored["secret"])) == (kept, secret)


def earlier_options(typed):
    name, *words = shlex.split(typed)
    harness = _registry.load(_registry.installed()[name])
    session = {"address": "a", "harness": name, "folder": "/", "workspace": "/"}
    return harness, session | {"options": to_store(harness, read_arguments(harness, words))}


@pytest.mark.parametrize(
    ("earlier", "typed", "result"),
    [
        ("codex -s read-only -a never -m big", "", "-s read-only -a never"),
        ("codex -s read-only -a never", "--sandbox workspace-write", "--sandbox workspace-write -a never"),
        ("codex -s read-only -a never", "--yolo", "--yolo"),
        ("codex -c web_search=disabled --yolo", "-c model=big", "-c model=big -c web_search=disabled"),
        ("codex --disable a --disable b", "--enable a", "--enable a --disable b"),
        ("claude --permission-mode bypassPermissions --tools Read", "prompt", "prompt --tools Read"),
        ("pi --api-key abc --plan", "", "--plan"),
    ],
)
def test_a_relaunch_keeps_each_restriction_that_it_does_not_set_anew(earlier, typed, result):
    harness, session = earlier_options(earlier)
    assert EarlierOptions(harness, session).added_to(read_arguments(harness, typed.split())).words == result.split()


def test_a_variable_that_restricts_is_needed_again(monkeypatch):
    monkeypatch.setenv("OPENCODE_PERMISSION", '{"bash": "deny"}')
    harness, session = earlier_options("opencode --auto")
    assert EarlierOptions(harness, session).exactly() == ["--auto"]
    monkeypatch.delenv("OPENCODE_PERMISSION")
    with pytest.raises(AxError, match="OPENCODE_PERMISSION=VALUE ax opencode -name a --auto"):
        EarlierOptions(harness, session).exactly()


def test_a_word_that_may_be_a_value_or_a_prompt_is_neither_dropped_nor_repeated():
    harness, _ = earlier_options("pi")
    with pytest.raises(AxError, match="--mine=VALUE"):
        without_opening(harness, read_arguments(harness, ["--mine", "word"]))
    assert without_opening(harness, read_arguments(harness, ["prompt", "--mine=word"])) == ["--mine=word"]
