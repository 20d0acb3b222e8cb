"""What a harness's adapter is written against. The guide is `docs/adding-a-harness.md`.

The built-in adapters import nothing else of AX. `adapter.rpc`, `adapter.plugin` and `adapter.channel` hold helpers for
the usual ways of reaching a harness.
"""

from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.sessions import Cause, Command, Ending, Level, Result, Tokens
from agent_exchange._protocol.states import Outcome, State
from agent_exchange._system.process import poll
from agent_exchange._system.release import VERSION
from agent_exchange._system.toml import to_toml

from ._arguments import Arguments
from ._harness import ASK_TO_SPAWN, DENY_SUBAGENT, MESSAGING_TOOLS, SPAWN_TOOL, Harness, Intent, Plan
from ._launch import Launch, Pipes
from ._session import BridgeSession, Link, Missing, Session, Unavailable, Wake
from ._settings import main_checkout, parse_settings

__all__ = [
    "ASK_TO_SPAWN",
    "DENY_SUBAGENT",
    "MESSAGING_TOOLS",
    "SPAWN_TOOL",
    "VERSION",
    "Arguments",
    "AxError",
    "BridgeSession",
    "Cause",
    "Command",
    "Ending",
    "Harness",
    "Intent",
    "Launch",
    "Level",
    "Link",
    "Missing",
    "Outcome",
    "Pipes",
    "Plan",
    "Result",
    "Session",
    "State",
    "Tokens",
    "Unavailable",
    "UsageError",
    "Wake",
    "main_checkout",
    "parse_settings",
    "poll",
    "to_toml",
]
