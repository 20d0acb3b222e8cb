"""All the unread mail in one result, so that a pile of messages costs a model one turn and not one each."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import for_model

from .paging import part_of

Json = dict[str, Any]

_BYTES_WITH_NO_LIMIT = 64_000


def pile_up(first: Json, fetch_next: Callable[[], Json], max_bytes: int | None, *, named: bool) -> Json:
    """`first` has been fetched, by its id if `named`. What does not fit stays unread, and is counted."""
    pile: Json = {"messages": []}
    _add(pile, first, max_bytes, even_if_read=named)
    # What has been fetched counts as read, so an error must not keep it from the model.
    with suppress(AxError):
        while _has_room_for_more(pile, max_bytes) and _add(pile, fetch_next(), max_bytes):
            pass
    return pile


def _has_room_for_more(pile: Json, max_bytes: int | None) -> bool:
    """Half is left free, as a letter's size is known only once it is fetched. One that is cut short comes last."""
    is_cut = any("next_offset" in letter for letter in pile["messages"])
    return "unread" in pile and not is_cut and _size(pile) < (max_bytes or _BYTES_WITH_NO_LIMIT) / 2


def _add(pile: Json, letter: Json, max_bytes: int | None, *, even_if_read: bool = False) -> bool:
    """False if there was nothing new. The news that comes with each result is said once, for the whole pile."""
    letter.pop("remaining", None)
    pile.pop("unread", None)
    pile |= {key: letter.pop(key) for key in ("unread", "briefing") if key in letter}
    if warnings := letter.pop("warnings", None):
        pile["warnings"] = pile.get("warnings", []) + warnings
    if not letter or (letter.get("already_fetched") and not even_if_read):
        return False
    pile["messages"].append(part_of(letter, 0, max_bytes and max_bytes - _size(pile) - len(",")))
    return True


def _size(pile: Json) -> int:
    return len(for_model(pile).encode())
