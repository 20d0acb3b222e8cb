"""The kinds of terminal that AX can drive, and how it finds out which of them a process is in."""

from collections.abc import Mapping

from .ancestry import ancestors
from .iterm import ITerm
from .kitty import Kitty, enclosing_kitty, remote_control_advice
from .terminal import PaneLocation, Terminal
from .tmux import Tmux
from .zellij import Zellij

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
