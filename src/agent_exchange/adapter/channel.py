"""Waking through an MCP Channel: a notification that the client may show to its model, and never confirms.

So a write counts as acceptance only once the model has shown, in this launch, that it gets them.
"""

from pathlib import Path

from agent_exchange._protocol.states import Outcome

from ._launch import Launch
from ._session import BridgeSession, Wake

CAPABILITIES = {"experimental": {"claude/channel": dict[str, str]()}}
METHOD = "notifications/claude/channel"
UNPROVEN = (
    "It went out on a Channel, which gives no receipt, and is dropped in silence where Channels are off. "
    "Nothing has come back through that route yet."
)
_PROOF = "channel-works"
_proven: set[Path] = set()  # the launches whose proof this process has seen, so that no later wake reads a file


def push(session: BridgeSession, wake: Wake) -> Outcome:
    if wake.letter:  # with no receipt, warnings would come twice. They wait for a tool's result
        letter = wake.letter.copy()
        letter.pop("warnings", None)
        wake = wake._replace(letter=letter)
    session.notify(METHOD, {"content": wake.letter_json(), "meta": {"message_id": wake.message_id}})
    return Outcome.ACCEPTED if _is_proven(session.launch) else Outcome.PENDING


def mark_proven(launch: Launch) -> None:
    """Call this from `BridgeSession.named_by_model`."""
    if not _is_proven(launch):
        launch.write(_PROOF, True)


def _is_proven(launch: Launch) -> bool:
    if launch.folder not in _proven and launch.read(_PROOF):
        _proven.add(launch.folder)
    return launch.folder in _proven
