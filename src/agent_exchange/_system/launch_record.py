"""The file that says what a launch is. It holds the launch's credential, and never changes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_exchange._protocol.errors import AxError

from .home import write_private

# Set for the harness and all that it starts. It names the launch's folder.
LAUNCH_VARIABLE = "AX_LAUNCH"
_RECORD = "launch.json"


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    write_private(folder / _RECORD, json.dumps(record))


def read_record(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _RECORD).read_bytes()))
    except FileNotFoundError:
        remedy = f"Start the agent again with `ax`, or unset {LAUNCH_VARIABLE}."
        raise AxError("unauthorized", f"the launch that this process belongs to has ended. {remedy}") from None
