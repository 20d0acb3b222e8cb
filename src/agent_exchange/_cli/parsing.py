"""What the commands' argument parsers share. A mistake becomes a `UsageError`, and no flag is abbreviated."""

import argparse
import re
import sys
from functools import partial
from itertools import islice
from typing import NoReturn

from agent_exchange._protocol.errors import UsageError

from .catalog import COMMANDS, HelpWanted

_QUOTE = "If it is a word of the text, put the whole text in quotes, or put -- before the text."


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

    def print_help(self, file: object = None) -> NoReturn:
        raise HelpWanted(self)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nusage: {self.usage}")

    def read(self, words: list[str]) -> argparse.Namespace:
        """Options may stand anywhere before a `--`."""
        return self.parse_args(words) if "--" in words else self.parse_intermixed_args(words)

    def read_with_text(self, words: list[str]) -> argparse.Namespace:
        """For `NAME TEXT`. argparse would drop a `--`, or take a word of the text for an option, without a word."""
        options, positionals = self._sort(words)
        parsed = self.parse_args([*options, *["x"] * len(positionals)])
        setattr(parsed, self._get_positional_actions()[0].dest, positionals[0])
        parsed.text = positionals[1:]
        return parsed

    def flags(self) -> list[str]:
        """Without those of one letter."""
        return sorted(flag for flag in self._option_string_actions if len(flag) > 2)

    def argument_after(self, words: list[str]) -> argparse.Action | None:
        """The option or positional argument that one more word would be a value of."""
        positionals, option = self._get_positional_actions(), None
        for word in words:
            if option:
                option = None
            elif word.startswith("-"):
                option = found if (found := self._option_string_actions.get(word)) and found.nargs != 0 else None
            elif positionals and positionals[0].nargs not in ("*", "+"):
                del positionals[0]
        return option or next(iter(positionals), None)

    def _sort(self, words: list[str]) -> tuple[list[str], list[str]]:
        options, positionals, inside_text = list[str](), list[str](), ""
        for word in (rest := iter(words)):
            has_text, flag = len(positionals) > 1, word.partition("=")[0]
            action = self._option_string_actions.get(flag)
            if word == "--":
                positionals += [*[word] * has_text, *rest]
            elif action and not (has_text and action.dest == "help"):
                options += [word, *islice(rest, 1 if action.nargs != 0 and flag == word else 0)]
                inside_text = inside_text or (flag if has_text else "")
            elif re.fullmatch(r"--?[A-Za-z]\S*", word):
                self.error(f"{word[:60]} is not an option here, so nothing was done. {_QUOTE}")
            else:
                if inside_text and word != "-":
                    print(f"ax: {inside_text} was taken as an option of AX's. {_QUOTE}", file=sys.stderr)
                    inside_text = ""
                positionals.append(word)
        return options, positionals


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
