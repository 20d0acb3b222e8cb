"""The terminals in which AX can open a pane, behind one small interface."""

from collections.abc import Mapping

from .iterm import ITerm
from .terminal import Note, Opened, Terminal, Unconfirmed
from .tmux import Tmux

__all__ = ["Note", "Opened", "Terminal", "Unconfirmed", "note_terminal", "terminal_from"]

# In order of preference: tmux inside iTerm2 is tmux.
_KINDS: dict[str, type[Terminal]] = {"tmux": Tmux, "iterm2": ITerm}


def note_terminal(environment: Mapping[str, str]) -> Note | None:
    """Where a process with this environment runs, in a form that can be stored."""
    return next(({"kind": name, **note} for name, kind in _KINDS.items() if (note := kind.detect(environment))), None)


def terminal_from(note: Note) -> Terminal:
    return _KINDS[note["kind"]](note)
