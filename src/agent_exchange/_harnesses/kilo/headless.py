"""Kilo CLI with no terminal, which is OpenCode's way too."""

from agent_exchange._harnesses.opencode.headless import HeadlessOpenCode

from . import Kilo


class HeadlessKilo(HeadlessOpenCode, Kilo):
    pass
