"""The terminals in which AX can open a pane, behind one small interface."""

from .command import desktop_env, find_command
from .kinds import KNOWN_TERMINALS, advice_for, locate_pane, pane_id, terminal_from
from .kitty import remote_control_advice
from .place import DETACHED, Place
from .terminal import NewPane, PaneLocation, Unconfirmed

__all__ = [
    "DETACHED",
    "KNOWN_TERMINALS",
    "NewPane",
    "PaneLocation",
    "Place",
    "Unconfirmed",
    "advice_for",
    "desktop_env",
    "find_command",
    "locate_pane",
    "pane_id",
    "remote_control_advice",
    "terminal_from",
]
