"""What a resume repeats of a launch's arguments."""

import shlex

import pytest

from agent_exchange._launch.launcher import read_arguments
from agent_exchange._launch.options import to_store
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
        ("codex -c tool_output_token_limit=9000 -c x.bearer_token=abc", "-c tool_output_token_limit=9000", "-c"),
        ("codex --config=base_url=https://me:pw@host -cmcp_servers.x.env.A=b --yolo", "--yolo", "--config -c"),
        ("grok --cwd /elsewhere -s abc --effort high 'a prompt'", "--effort high", ""),
        ("opencode project --prompt hello --agent plan -c", "--agent plan", ""),
        ("pi --api-key abc --model one --continue hello", "--model one", "--api-key"),
    ],
)
def test_options_are_kept_without_prompts_conversations_or_secrets(typed, kept, secret):
    name, *words = shlex.split(typed)
    harness = _registry.load(_registry.installed()[name])
    stored = to_store(harness, read_arguments(harness, words))
    assert (" ".join(map(shlex.join, stored["kept"])), " ".join(stored["secret"])) == (kept, secret)
