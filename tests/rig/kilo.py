"""Kilo CLI against the scripted model. It is a fork of OpenCode with the same wire, and other names for its files."""

from .opencode import APPROVE, COMPACT, DIALOG, EXIT, INTERRUPT, NEW, respond, settle, variables, write_settings

__all__ = ["APPROVE", "COMPACT", "DIALOG", "EXIT", "INTERRUPT", "NEW", "prepare", "respond", "settle"]


def prepare(home, workspaces, model_url):
    write_settings(home / ".config/kilo/kilo.json", "@kilocode/plugin", model_url)
    return variables("KILO", home) | {"KILO_TELEMETRY_LEVEL": "off"}
