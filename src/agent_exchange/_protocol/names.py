"""What an agent may be called."""

import re

from .errors import AxError

USER = "user"
NOTICES = "ax"

# Agents that no adapter launches.
ATTACHED = "attach"
SCRIPT = "script"


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,47}", name):
        raise AxError(
            "bad_name",
            f"{name[:60]!r} cannot be a name. Start with a letter, and use up to 48 letters, digits, _ and -.",
        )
    if name.lower() in (USER, NOTICES):
        raise AxError("bad_name", f'"{name}" is reserved. Choose another name.')
    return name
