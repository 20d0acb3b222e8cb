"""Most harnesses cut a long tool result short. A long message therefore goes to the model in parts."""

from bisect import bisect_right
from typing import Any

from agent_exchange._protocol.results import TEXT_GOES_ON, TOO_LONG_TO_GATHER
from agent_exchange._protocol.wire import for_model

# A part holds this much even if the rest of the letter leaves no room, or the model would ask for it for ever.
_FALLBACK_CHARACTERS = 100


def part_of(letter: dict[str, Any], offset: int, max_bytes: int | None) -> dict[str, Any]:
    """The letter with as much of its text as fits. That text starts at the character `offset`."""

    def overflows(result: dict[str, Any]) -> bool:
        return max_bytes is not None and len(for_model(result).encode()) > max_bytes

    if "text" not in letter:
        return letter
    text, part = letter["text"], dict(letter)
    if offset:
        part.pop("already_fetched", None)
    while part.get("thread") and overflows(part):
        part["thread"] = part["thread"][1:]
    while (handover := part.get("taken_over_from", {})).get("thread") and overflows(part):
        part["taken_over_from"] = handover | {"thread": handover["thread"][1:]}
    while overflows(part) and any("text" in answer for answer in part.get("answers", ())):
        longest = max(part["answers"], key=lambda answer: len(answer.get("text", "")))
        del longest["text"]
        longest["note"] = TOO_LONG_TO_GATHER
    if not overflows(part):
        return part

    def first(characters: int) -> dict[str, Any]:
        return part | {"text": text[:characters], "next_offset": offset + characters, "note": TEXT_GOES_ON}

    fitting = bisect_right(range(1, len(text)), False, key=lambda characters: overflows(first(characters)))
    characters = fitting or _FALLBACK_CHARACTERS
    return first(characters) if characters < len(text) else part
