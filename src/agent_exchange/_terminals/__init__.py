"""The terminals in which AX can open a pane, behind one small interface."""

from collections.abc import Mapping

from .ancestry import ancestors
from .command import desktop_env, find_command, open_by_command
from .iterm import ITerm
from .kitty import Kitty, enclosing_kitty, remote_control_advice
from .terminal import NewPane, Opened, PaneLocation, Terminal, Unconfirmed
from .tmux import Tmux, open_detached
from .zellij import Zellij

__all__ = [
    "KNOWN_TERMINALS",
    "NewPane",
    "Opened",
    "PaneLocation",
    "Terminal",
    "Unconfirmed",
    "advice_for",
    "desktop_env",
    "find_command",
    "locate_pane",
    "open_by_command",
    "open_detached",
    "pane_id",
    "remote_control_advice",
    "terminal_from",
]

KNOWN_TERMINALS = "tmux, zellij, iTerm2, or kitty with remote control"
_NO_ID = "unknown"  # the broker takes a late note only from an opener that names a pane
# In order of preference, where no ancestor decides: tmux inside iTerm2 is tmux.
_KINDS: dict[str, type[Terminal]] = {"tmux": Tmux, "zellij": Zellij, "kitty": Kitty, "iterm2": ITerm}


def locate_pane(environment: Mapping[str, str]) -> PaneLocation | None:
    """Where this process runs, in a form that can be stored. Of nested terminals, it is the innermost."""
    found = [{"kind": name, **location} for name, kind in _KINDS.items() if (location := kind.detect(environment))]
    if not found:
        return None
    by_server: dict[int, PaneLocation | None] = {int(one["server"]): one for one in found if "server" in one}
    if kitty := enclosing_kitty(environment):
        by_server.setdefault(kitty, None)  # with no remote control, it still hides the terminal that started it
    elif len(found) == 1:
        return found[0]  # without the cost of `ps`
    return next((by_server[pid] for pid in ancestors() if pid in by_server), found[0])


def terminal_from(location: PaneLocation) -> Terminal:
    return _KINDS[location["kind"]](location)


def pane_id(location: PaneLocation) -> str:
    return terminal_from(location).pane if location else _NO_ID


def advice_for(desktop: Mapping[str, str]) -> str:
    """What would let AX open panes in a terminal that it cannot drive."""
    return remote_control_advice(desktop) or "For another terminal, set `command` under [spawn] in AX's config.toml."
