"""What a headless Claude Code may take from a folder, by what the person has trusted and approved."""

import json
import os
import subprocess

import pytest

from agent_exchange._harnesses.claude.headless import HeadlessClaude
from agent_exchange._harnesses.claude.trust import restrictions
from agent_exchange._launch.options import read_arguments

ONLY_THE_PERSONS = ["--setting-sources=user"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path.resolve() / "project").mkdir()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    record = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["approved"]}
    (tmp_path / ".claude.json").write_text(json.dumps({"projects": {str(folder): record}}))
    return folder


def options(folder, *words):
    return restrictions(folder, read_arguments(HeadlessClaude(), words))[0]


def test_trust_covers_subfolders_and_worktrees_but_no_other_repository(project):
    worktree, pretender = project.with_name("worktree"), project.with_name("pretender")
    git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    steps = (["init"], ["commit", "--allow-empty", "-m", "Start"], ["worktree", "add", worktree], ["init", "nested"])
    for step in steps:
        subprocess.run([*git, *step], env={"PATH": os.environ["PATH"]}, check=True, capture_output=True)
    pretender.mkdir()
    (pretender / ".git").write_text((worktree / ".git").read_text())
    assert [options(folder) for folder in (project, project / "src", worktree)] == [[]] * 3
    assert [options(folder) for folder in (project / "nested", pretender)] == [ONLY_THE_PERSONS] * 2
    assert options(pretender, "--setting-sources=user,project") == []


def test_only_approved_servers_start(project):
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"approved": {}, "new": {}, "ax": {}}}))
    assert options(project) == ['--settings={"disabledMcpjsonServers": ["new"]}']
    assert options(project, "--settings", "mine.json") == ["--strict-mcp-config"]
