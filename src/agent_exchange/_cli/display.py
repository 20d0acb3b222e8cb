"""Agents and mail, drawn for people. Everything is built as `Text`, so that no message is read as markup."""

import os
import re
import sys
import time
from datetime import datetime

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from agent_exchange._protocol.results import AgentInfo, OpenRequest, Spending, Timeline
from agent_exchange._protocol.sessions import Tokens
from agent_exchange._protocol.text import visible

from .text import word_for

_STYLES = {
    "green": ("idle", "asleep", "acknowledged", "answered", "done"),
    "cyan": ("busy", "starting", "queued", "offered", "accepted", "fetched", "open"),
    "yellow": ("waiting", "detached", "uncertain"),
    "red": ("expired", "refused", "abandoned", "failed", "declined"),
    "dim": ("offline", "cancelled"),
}


def console() -> Console:
    """On a pipe, no line is wrapped."""
    return Console(width=None if sys.stdout.isatty() else 1 << 21, highlight=False, markup=False, emoji=False)


def print_unpadded(view: RenderableType) -> None:
    """Without the spaces that fill each line of a table or an indented block."""
    screen = console()
    with screen.capture() as drawn:
        screen.print(view)
    print(re.sub(r"(?m) +$", "", drawn.get()), end="")


def plain(text: str, style: str = "") -> Text:
    return Text(visible(text), style)


def coloured(word: str) -> Text:
    """A state or a status, in its colour."""
    return Text(word, next((style for style, words in _STYLES.items() if word in words), ""))


def one_line(text: str, style: str = "") -> Text:
    return plain(" ".join(text.split()), style)


def count_of(tokens: Tokens | Spending) -> str:
    """In and out together."""
    return _short(tokens["input"] + tokens["output"])


def tokens_view(tokens: Tokens) -> Text:
    return Text(f"{_short(tokens['input'])} in ({_short(tokens['cached'])} cached), {_short(tokens['output'])} out")


def _short(number: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 1000)):
        if number >= size:
            return f"{number / size:.{int(number < 10 * size)}f}{unit}"
    return str(number)


def workspace_of(agent: AgentInfo) -> str:
    return agent["workspace"] if "machine" in agent else short_path(agent["workspace"])


def short_path(path: str) -> str:
    home = os.path.expanduser("~")
    return "~" + path.removeprefix(home) if path == home or path.startswith(home + "/") else path


def local_time(timestamp: str) -> datetime:
    return datetime.fromisoformat(timestamp).astimezone()


def timeline_view(timeline: Timeline) -> Group:
    lines = [Text.assemble((timeline["message_id"], "bold"), "  ", coloured(word_for(timeline)))]
    began = local_time(timeline["events"][0]["at"])
    for step in timeline["events"]:
        at = local_time(step["at"])
        elapsed = f"+{(at - began).total_seconds():.3f} s"
        lines.append(Text.assemble((f"  {at:%b %d %H:%M:%S}  ", "dim"), f"{step['event']:<15}", (elapsed, "dim")))
    if reason := timeline.get("reason"):
        lines.append(plain(reason, "yellow"))
    if progress := timeline.get("progress"):
        lines.append(plain(f"Progress: {progress}", "cyan"))
    return Group(*lines)


def span(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.0f}{unit}"
    return f"{max(seconds, 0) * 1000:.0f}ms"


def age(timestamp: str) -> str:
    return span(max(time.time() - local_time(timestamp).timestamp(), 1))


def request_view(request: OpenRequest) -> Group:
    heading = Text.assemble(
        (f"{request['sender']} waits for {request['target']}  ", "bold"),
        coloured(request["status"]),
        (f"  {age(request['sent_at'])}  {request['message_id']}", "dim"),
    )
    progress = f"Progress: {request['progress']}" if "progress" in request else ""
    details = (plain(request["preview"]), plain(progress, "cyan"), plain(request.get("reason", ""), "yellow"))
    return Group(heading, *(Padding(detail, (0, 0, 0, 2), expand=False) for detail in details if detail))
