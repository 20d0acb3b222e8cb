"""What the commands' argument parsers share. A mistake becomes a `UsageError`, and no flag is abbreviated."""

import argparse
from functools import partial
from typing import NoReturn

from agent_exchange._protocol.errors import UsageError

from .catalog import COMMANDS


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, usage: str, *examples: str, about: str = "", reports: bool = True) -> None:
        summary = COMMANDS[command]
        super().__init__(
            prog=f"ax {command}",
            usage=f"ax {command} {usage}",
            description=f"{summary[0].upper()}{summary[1:]}. {about}".strip(),
            epilog="\n  ".join(["examples:", *examples]).replace("%", "%%"),
            # With a width, argparse loads less.
            formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=100),
            allow_abbrev=False,
        )
        if reports:
            self.add_argument("--json", action="store_true", help="print JSON")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nusage: {self.usage}")

    def read(self, words: list[str]) -> argparse.Namespace:
        """Options may stand anywhere before a `--`."""
        return self.parse_args(words) if "--" in words else self.parse_intermixed_args(words)


def seconds(text: str) -> float:
    """A number, or one that ends in s, m, h or d."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
    try:
        value = float(text[:-1]) * units[text[-1]] if text[-1:] in units else float(text)
    except ValueError:
        value = -1
    if not 0 <= value < 1e10:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time such as 30, 90s, 5m, 2h or 1d")
    return value
