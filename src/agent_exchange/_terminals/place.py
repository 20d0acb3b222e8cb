"""Where a new pane goes: into a terminal that AX can drive, else to the person's command, else out of sight."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agent_exchange._protocol.addresses import Address

from .command import open_by_command
from .kinds import terminal_from
from .terminal import NewPane, Opened, PaneLocation
from .tmux import open_detached


class Place(NamedTuple):
    near: PaneLocation | None = None
    window: bool = False  # of its own, in the terminal of `near`
    command: Sequence[str] = ()
    desktop: Mapping[str, str] = {}  # the command's environment

    def open(self, new: NewPane) -> Opened:
        if self.near:
            return terminal_from(self.near).open(new, window=self.window)
        if self.command:
            location = open_by_command(self.command, self.desktop, new)
            return Opened(location, "It is wherever the person's `command` opened it.")
        location = open_detached(os.environ, Address.parse(new.name).team, new.argv)
        return Opened(location, f"It is in a detached tmux session. `ax focus {new.name}` goes there.")


DETACHED = Place()
