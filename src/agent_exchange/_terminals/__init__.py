"""The terminals in which AX can open a pane, behind one small interface."""

from collections.abc import Mapping

from .iterm import ITerm
from .terminal import Opened, PaneLocation, Terminal, Unconfirmed
from .tmux import Tmux, open_detached

__all__ = ["Opened", "PaneLocation", "Terminal", "Unconfirmed", "locate_pane", "open_detached", "terminal_from"]

# In order of preference: tmux inside iTerm2 is tmux.
_KINDS: dict[str, type[Terminal]] = {"tmux": Tmux, "iterm2": ITerm}


def locate_pane(environment: Mapping[str, str]) -> PaneLocation | None:
    """Where a process with this environment runs, in a form that can be stored."""
    return next(
        ({"kind": name, **location} for name, kind in _KINDS.items() if (location := kind.detect(environment))), None
    )


def terminal_from(location: PaneLocation) -> Terminal:
    return _KINDS[location["kind"]](location)
