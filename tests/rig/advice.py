"""Doing what AX's messages say, as a person who pastes a command into a shell."""

import re
import subprocess


def quoted(text, start):
    """The first command in backticks that begins with `start`."""
    return re.search(rf"`({re.escape(start)}[^`]*)`", text)[1]


def after(text, label):
    """The command on the line that begins with `label`."""
    return re.search(rf"{re.escape(label)}: +(.*)", text)[1]


def follow(box, command, cwd=None, env=None):
    """What the command prints. It has to succeed."""
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=cwd or box.root,
        env=box.env | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, (command, done.stderr)
    return done.stdout
