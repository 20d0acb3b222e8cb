"""What a harness's adapter is written against. The guide is `docs/adding-a-harness.md`.

`adapter.rpc` and `adapter.plugin` hold helpers for the two usual ways of reaching a harness.
"""

from agent_exchange._protocol.errors import UsageError
from agent_exchange._protocol.states import Outcome, State

from ._arguments import Arguments
from ._harness import MESSAGING_TOOLS, SPAWN_TOOL, Harness, Intent, Plan
from ._launch import Launch
from ._session import BridgeSession, Link, Missing, Session, Unavailable, Wake

__all__ = [
    "MESSAGING_TOOLS",
    "SPAWN_TOOL",
    "Arguments",
    "BridgeSession",
    "Harness",
    "Intent",
    "Launch",
    "Link",
    "Missing",
    "Outcome",
    "Plan",
    "Session",
    "State",
    "Unavailable",
    "UsageError",
    "Wake",
]
