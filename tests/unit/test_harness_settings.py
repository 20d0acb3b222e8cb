"""What the adapters make of an administrator's settings, and of the person's."""

import json
import os
import plistlib
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest

from agent_exchange._bridge.paging import part_of
from agent_exchange._harnesses.claude import Claude, policy
from agent_exchange._harnesses.codex import Codex, flags, wrapper
from agent_exchange._harnesses.grok import session as grok_session
from agent_exchange.adapter import Arguments, UsageError
from tests.rig.terminal import until

AX, OTHER = {"serverName": "ax"}, {"serverName": "other"}
MANAGED, OWN = "etc/managed-settings.json", ".claude/settings.json"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    monkeypatch.setattr(policy, "FOLDER", tmp_path / "etc")
    monkeypatch.setattr(policy, "PROFILES", tmp_path / "profiles")
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_bytes(plistlib.dumps(content) if name.endswith(".plist") else text.encode())
        return path

    return write


@pytest.mark.parametrize(
    ("file", "settings", "reason"),
    [
        ("etc/managed-mcp.json", {}, "no other MCP server"),
        ("etc/managed-settings.d/10-it.json", {"disableSideloadFlags": True}, "disableSideloadFlags"),
        ("profiles/com.anthropic.claudecode.plist", {"disableSideloadFlags": True}, "disableSideloadFlags"),
        (MANAGED, {"allowedMcpServers": [OTHER]}, "allowedMcpServers"),
        (MANAGED, {"allowedMcpServers": [AX, {"serverCommand": ["x"]}]}, "by their command"),
        (MANAGED, {"deniedMcpServers": [AX]}, "deniedMcpServers"),
    ],
    ids=str,
)
def test_a_policy_that_shuts_out_the_server_stops_the_launch(write, file, settings, reason):
    path = write(file, settings)
    with pytest.raises(UsageError, match=f"{path} .*{reason}.*administrator"):
        Claude().check(Arguments([]))


@pytest.mark.parametrize(
    "files",
    [
        {MANAGED: {"allowedMcpServers": [OTHER, AX], "deniedMcpServers": [OTHER]}},
        {MANAGED: {"disableSideloadFlags": True}, "etc/managed-settings.d/1.json": {"disableSideloadFlags": False}},
        {MANAGED: {"allowedMcpServers": [OTHER]}, OWN: {"allowedMcpServers": [AX]}},
        {OWN: {"allowManagedHooksOnly": True, "disableSideloadFlags": True}},
        {MANAGED: {"allowedMcpServers": 3, "deniedMcpServers": [None], "permissions": None}, OWN: "not JSON"},
    ],
    ids=str,
)
def test_a_policy_that_lets_ax_in_is_no_obstacle(write, files):
    for file in files.items():
        write(*file)
    Claude().check(Arguments([]))
    assert list(Claude().diagnose()) == []


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        (MANAGED, {"allowManagedHooksOnly": True}),
        (MANAGED, {"crossSessionInbound": "refuse"}),
        (".claude/remote-settings.json", {"disableSideloadFlags": True}),
    ],
    ids=str,
)
def test_a_policy_that_may_leave_some_use_is_named_but_stops_no_launch(write, file, settings):
    path = write(file, settings)
    Claude().check(Arguments([]))
    (found,) = Claude().diagnose()
    assert (found.startswith(f"{path} sets {next(iter(settings))}"), "administrator" in found) == (True, True)


@pytest.mark.parametrize(
    ("file", "entry", "words", "name"),
    [
        (".codex/config.toml", 'url = "http://x"', [], "agent_exchange"),
        (".codex/config.toml", 'command = "accessibility"', [], "agent_exchange"),
        (".codex/config.toml", 'command = "ax"\nargs = ["attach"]', [], "ax"),
        (".codex/mine.config.toml", 'url = "http://x"', ["-p", "mine"], "agent_exchange"),
        (".codex/mine.config.toml", 'url = "http://x"', [], "ax"),
        ("work/.codex/config.toml", 'url = "http://x"', [], "agent_exchange"),
        ("unused", "", ["-c", "mcp_servers.ax.url=http://x"], "agent_exchange"),
    ],
    ids=str,
)
def test_codex_gets_the_server_under_a_name_that_is_free(write, tmp_path, file, entry, words, name):
    write(file, f"[mcp_servers.ax]\n{entry}\n")
    assert flags.free_server_name(Arguments(words, Codex.valued), str(tmp_path / "work/inner")) == name


@pytest.mark.parametrize("has_proc", [True, False])
def test_the_words_that_a_wrapper_adds_are_found(tmp_path, monkeypatch, has_proc):
    if not has_proc:
        monkeypatch.setattr(wrapper, "_from_proc", lambda pid, ours: None)
    (tmp_path / "waits.py").write_text("import time; time.sleep(60)")
    ours = ["app-server", "--listen", f"unix://{tmp_path}/my sock", "-c", 'a="b c"']
    script = f'{sys.executable} -m waits -s read-only "$@" --yolo; true'
    with subprocess.Popen(["sh", "-c", script, "sh", *ours], cwd=tmp_path, start_new_session=True) as backend:
        try:
            found = until(
                lambda: (one := wrapper.look_behind(backend.pid, ours)) and "-m" in one.added[:1] and one, "it", 10
            )
        finally:
            os.killpg(backend.pid, signal.SIGKILL)
    assert found.added == ["-m", "waits", "-s", "read-only", "--yolo"]
    assert os.path.realpath(found.executable) == os.path.realpath(sys.executable)


@pytest.mark.parametrize("was_open", [False, True])
def test_a_sandbox_that_grok_restores_by_itself_is_named(write, tmp_path, monkeypatch, was_open):
    opened = [{"session_id": "one", "cwd": "/work", "opened_at": "now"}]
    write("active_sessions.json", opened)
    write("sessions/project/one/summary.json", {"sandbox_profile": "devbox"})
    saved = {"home": str(tmp_path), "asks": [], "rule_files": [], "already_open": opened if was_open else []}
    for name in ("Leader", "Callers", "Deliveries"):
        monkeypatch.setattr(grok_session, name, Mock())
    monkeypatch.setattr(grok_session, "Rpc", lambda *_: Mock(call=lambda method: {"result": {"sessions": []}}))
    grok_session.GrokSession(Mock(read=lambda name: saved, workspace="/work"), link := Mock()).connect()
    assert ("sandbox 'devbox'" in link.show.call_args.kwargs["problem"]) is not was_open


def test_the_oldest_of_a_thread_that_is_taken_over_gives_way_to_the_task():
    thread = [{"sender": "lead", "text": letter * 200} for letter in "ab"]
    part = part_of({"text": "the task", "taken_over_from": {"name": "main", "thread": thread}}, 0, 400)
    assert part == {"text": "the task", "taken_over_from": {"name": "main", "thread": thread[1:]}}


def test_a_limit_that_leaves_no_room_still_gets_through_the_text():
    letter, parts = {"message_id": "msg_1", "text": "0123456789" * 25}, [{"next_offset": 0, "text": ""}]
    while "next_offset" in parts[-1] and len(parts) < 10:
        offset = parts[-1]["next_offset"]
        parts.append(part_of(letter | {"text": letter["text"][offset:]}, offset, 40))
    assert "".join(part["text"] for part in parts) == letter["text"]
