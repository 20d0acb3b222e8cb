"""The agent's name goes into the title of its conversation, but never in place of the person's own title."""

from agent_exchange.adapter import Launch

from .inbox import Inbox
from .settings import has_had_a_turn, live_status

_MARK = " (AX)"  # tells a title of AX's from the person's, in a later launch too
_FILE = "title.json"


def title_at_start(launch: Launch, current: str | None) -> str | None:
    """For the SessionStart hook: the title that the conversation gets if it has the name."""
    launch.write(_FILE, current)
    return launch.name + _MARK if _is_replaceable(current) else None


def retitle(launch: Launch, inbox: Inbox, conversation: str) -> None:
    """For a conversation that gets the name later."""
    status = live_status()
    renamed = status.get("name") if status.get("nameSource") == "user" else None
    # A rename before the first turn leaves a conversation that Claude can neither resume nor start again.
    if has_had_a_turn(conversation) and _is_replaceable(launch.read(_FILE)) and _is_replaceable(renamed):
        inbox.rename(launch.name + _MARK)


def _is_replaceable(title: str | None) -> bool:
    return not title or title.endswith(_MARK)
