"""The text of a wake. Nothing that a peer wrote starts a line, so it cannot pose as AX's words or as Claude's."""

import json
import re

from agent_exchange.adapter import Wake

PREFIX = "mcp__ax__"

_HEADING = re.compile(r"AX message (msg_\w+) \(wake (\d+)\) from ")
_ANSWER = f"Answer with {PREFIX}reply, not SendMessage."
_OPTIONAL = f"If it asks for an answer, use {PREFIX}reply."
_NOTICE = "Needs no answer."
_FRAMED_APART = ("message_id", "sender", "urgent", "expects_reply", "text", "answers")
# Any closing tag, and opening ones that are named as Claude's own are, such as <system-reminder>.
_TAG = re.compile(r"<(?=\s*/|\s*\w+[-_:])")


def frame(wake: Wake) -> str:
    assert wake.letter
    letter = wake.letter
    urgency = "Urgent. " if wake.urgent else ""
    advice = _ANSWER if letter.get("expects_reply") else _NOTICE if letter["sender"] == "ax" else _OPTIONAL
    lines = [f"{wake.heading} from {letter['sender']}. {urgency}{advice}"]
    lines += [f"{key}: {_json(value)}" for key, value in letter.items() if key not in _FRAMED_APART]
    lines += _quoted(letter["text"])
    for answer in letter.get("answers", ()):
        lines.append(f"answer: {_json({key: value for key, value in answer.items() if key != 'text'})}")
        lines += _quoted(answer["text"]) if "text" in answer else ()
    return "\n".join(lines)


def attempt_in(prompt: str) -> str | None:
    """Which wake this prompt is, if it is one."""
    heading = _HEADING.match(prompt)
    return heading and ".".join(heading.groups())


def _quoted(text: str) -> list[str]:
    lines = text.split("\n")
    printable = all(line.replace("\t", " ").isprintable() for line in lines)
    if not printable or _TAG.search(text) or lines[-1] != lines[-1].rstrip():  # a prompt's end may be trimmed
        return [f"text: {_json(text)}"]
    return [f"│ {line}" if line else "│" for line in lines]


def _json(value: object) -> str:
    text = _TAG.sub(r"\\u003c", json.dumps(value, ensure_ascii=False, separators=(",", ":")))
    return "".join(character if character.isprintable() else json.dumps(character)[1:-1] for character in text)
