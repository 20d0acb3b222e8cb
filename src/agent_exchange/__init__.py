"""AX gives coding agents names, and lets them message and wake one another.

These names and the package `adapter` are public. Whatever starts with an underscore is not.
"""

TYPE_CHECKING = False  # every AX process runs this file, so it imports nothing
if TYPE_CHECKING:
    from ._api import Agent, Message, agents, ask, ask_all, reply, send, wait
    from ._protocol.errors import AxError

__all__ = ["Agent", "AxError", "Message", "agents", "ask", "ask_all", "reply", "send", "wait"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _api

    return getattr(_api, name)
