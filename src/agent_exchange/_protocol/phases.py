"""How far the launch of a peer has got, and the limits on launching."""

from enum import StrEnum

LAUNCH_BUDGET = 8  # for a root session and all its descendants
MAX_DEPTH = 3
# In place of a root, for a launch that is the person's own. It spends nothing, and is a root itself.
OWN_ROOT = ""


class Phase(StrEnum):
    RESERVED = "reserved"
    UNCERTAIN = "uncertain"
    PANE_CREATED = "pane_created"
    STARTED = "started"
    EXITED = "exited"
    FAILED = "failed"


# The new pane and its opener report at the same time, so any other step is late news, and is passed over.
MAY_FOLLOW: dict[Phase, frozenset[Phase]] = {
    Phase.RESERVED: frozenset({Phase.UNCERTAIN, Phase.PANE_CREATED, Phase.STARTED, Phase.FAILED}),
    Phase.UNCERTAIN: frozenset({Phase.STARTED, Phase.FAILED}),
    Phase.PANE_CREATED: frozenset({Phase.STARTED, Phase.FAILED}),
    # The name is enrolled before the backend starts, and that can still fail.
    Phase.STARTED: frozenset({Phase.EXITED, Phase.FAILED}),
    Phase.EXITED: frozenset(),
    Phase.FAILED: frozenset(),
}
