"""Kilo CLI against the scripted model. It is a fork of OpenCode with the same wire, and other names for its files."""

from .opencode import APPROVE, COMPACT, DIALOG, EXIT, INTERRUPT, NEW, respond, settle, write_settings

__all__ = ["APPROVE", "COMPACT", "DIALOG", "EXIT", "INTERRUPT", "NEW", "prepare", "respond", "settle"]


def prepare(home, workspaces, model_url):
    write_settings(home / ".config/kilo/kilo.json", "@kilocode/plugin", model_url)
    return {"KILO_DISABLE_MODELS_FETCH": "1", "KILO_DISABLE_AUTOUPDATE": "1", "KILO_TELEMETRY_LEVEL": "off"}
