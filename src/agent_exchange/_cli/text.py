"""Text on its way in from a command line or a pipe. Input that is too large or not UTF-8 is refused whole."""

import json
import sys

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.large_input import MAX_INPUT_BYTES


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def split_input(words: list[str]) -> tuple[str, str]:
    """What was typed, and what was piped if one of the words is `-`."""
    return " ".join(word for word in words if word != "-"), _read_stdin() if "-" in words else ""


def join_input(typed: str, piped: str) -> str:
    return f"{typed}\n\n{piped}" if typed and piped else typed or piped


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise AxError("too_large", f"the input is over {MAX_INPUT_BYTES >> 20} MB. Save it, and send the file's path.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AxError("bad_text", f"the input is not UTF-8: see byte {error.start}. Convert it first.") from None
