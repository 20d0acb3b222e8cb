"""What AX's hooks module has noted: tokens, the end of a usage limit, and a wake that a hook has denied.

An older Claude Code loads no module, and an administrator can turn them off. All three are then unknown.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Launch, Link, Tokens

_FILE = "meter.json"
_MODULE = Path(__file__).with_name("meter.mjs")


def install(launch: Launch) -> Path:
    """As a plugin of its own, so that a Claude which refuses it still runs the other hooks."""
    launch.write("meter/.claude-plugin/plugin.json", {"name": "ax-meter"})
    hooks = launch.write("meter/hooks/hooks.json", {"modules": [f"./{_MODULE.name}"], "hooks": {}})
    hooks.with_name(_MODULE.name).write_bytes(_MODULE.read_bytes())
    return launch.folder / "meter"


class Meter:
    def __init__(self, launch: Launch, link: Link) -> None:
        self._launch = launch
        self._link = link
        self._reading = self._load() or {}  # an earlier bridge has counted this much

    @property
    def resets_at(self) -> float:
        return float(self._reading.get("resets_at", 0))

    @property
    def denial(self) -> str:
        return str(self._reading.get("denial", ""))

    def read(self) -> None:
        if not (reading := self._load()):
            return
        before = self._reading["tokens"] if self._reading.get("id") == reading["id"] else {}
        more = {kind: total - before.get(kind, 0) for kind, total in reading["tokens"].items()}
        if min(more.values()) >= 0:  # the writes for two subagents can cross
            self._reading = reading
            if any(more.values()):
                self._link.spent(Tokens(input=more["input"], cached=more["cached"], output=more["output"]))

    def _load(self) -> Any:
        with suppress(ValueError):  # it is being written
            return self._launch.read(_FILE)
