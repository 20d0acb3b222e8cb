"""Waking through an MCP Channel: a notification that the client may show to its model, and never confirms."""

from agent_exchange._protocol.names import ATTACHED
from agent_exchange.adapter import BridgeSession, Harness, Launch, Link, Outcome, Session, Wake

CAPABILITIES = {"experimental": {"claude/channel": dict[str, str]()}}
UNPROVEN = (
    "It went out on a Channel, which gives no receipt, and is dropped in silence where Channels are off. "
    "Nothing has come back through that route yet."
)
_PROOF = "channel-works"


def push(session: BridgeSession, wake: Wake) -> Outcome:
    """A write counts as acceptance only once the model has shown, in this launch, that it gets them."""
    session.notify(
        "notifications/claude/channel", {"content": wake.letter_json(), "meta": {"message_id": wake.message_id}}
    )
    return Outcome.ACCEPTED if session.launch.read(_PROOF) else Outcome.PENDING


def note_proof(launch: Launch) -> None:
    if not launch.read(_PROOF):
        launch.write(_PROOF, True)


class Attached(Harness):
    """Any other MCP client, behind `ax attach`."""

    title = "the MCP client"
    command = ATTACHED
    wakes_from_bridge = True

    def session(self, launch: Launch, link: Link) -> Session:
        return _AttachedSession(launch, link)


class _AttachedSession(BridgeSession):
    capabilities = CAPABILITIES

    def connect(self) -> None:
        self.link.show(conversation=ATTACHED, unconfirmed=UNPROVEN)

    def wake(self, wake: Wake) -> Outcome:
        return push(self, wake)

    def named_by_model(self, attempt: str) -> None:
        note_proof(self.launch)
