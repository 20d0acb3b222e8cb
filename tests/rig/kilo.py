"""Kilo CLI against the scripted model. It is a fork of OpenCode with the same wire, and other names for its files."""

from .chat import LASTING, Native
from .opencode import (
    APPROVE,
    COMPACT,
    DIALOG,
    EXIT,
    INTERRUPT,
    NEW,
    question,
    respond,
    settle,
    variables,
    write_settings,
)

__all__ = [
    "APPROVE",
    "COMPACT",
    "DIALOG",
    "EXIT",
    "INTERRUPT",
    "LASTING",
    "NEW",
    "prepare",
    "question",
    "respond",
    "settle",
]


def in_background(command):
    return Native("background_process", {"action": "start", "command": command})


def prepare(home, workspaces, model_url):
    write_settings(home / ".config/kilo/kilo.json", "@kilocode/plugin", model_url)
    return variables("KILO", home) | {"KILO_TELEMETRY_LEVEL": "off"}
