"""A real git repository, with none of this machine's git settings."""

import subprocess
from pathlib import Path

from agent_exchange._launch.worktrees import worktree_for


def isolate_git(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def git(folder, *words, check=True):
    command = ["git", "-C", folder, "-c", "user.name=Pat", "-c", "user.email=pat@example.com", *words]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "--", *files)
    git(folder, "commit", "-qm", "Change", "--allow-empty", "--", *files)
    return git(folder, "rev-parse", "HEAD")


def new_repository(folder, *options):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-qb", "main", *options)
    commit(folder, {"shared": "one\n", ".gitignore": ".env\nbuilt\n"})
    return folder


def worktree(project, branch):
    return Path(worktree_for(str(project), branch))


def settings(project, **changes):
    defaults = {"base": "main", "copy": [], "setup": "", "check": "", "land": True, "timeout_seconds": 60}
    return {"folder": str(project), **defaults, **changes}
