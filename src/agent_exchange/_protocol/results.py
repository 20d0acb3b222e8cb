"""What the broker answers. These keys are public: the tools and `--json` print them as they are."""

from typing import NotRequired, TypedDict


class AgentInfo(TypedDict):
    name: str
    harness: str
    state: str
    ready: bool
    workspace: str
    note: NotRequired[str]
    # The rest is for people. A model is spared the tokens.
    backlog: NotRequired[int]
    policy: NotRequired[str]
    permission_mode: NotRequired[str]


class Spawned(TypedDict):
    name: str
    phase: str
    ready: bool
    launches_left: int
    pane: NotRequired[str]
    note: NotRequired[str]


class Sent(TypedDict):
    message_id: str
    status: str
    note: NotRequired[str]


class Step(TypedDict):
    event: str
    at: str


class Timeline(TypedDict):
    message_id: str
    status: str
    events: list[Step]
    reason: NotRequired[str]


class Letter(TypedDict):
    message_id: str
    sender: str
    text: str
    sent_at: str
    in_reply_to: NotRequired[str]
    note: NotRequired[str]
    thread: NotRequired[list["Letter"]]
    already_fetched: NotRequired[bool]
    remaining: NotRequired[int]


class Progress(Timeline):
    reply: NotRequired[Letter]


class LogEntry(Timeline):
    sender: str
    recipient: str
    text: str
    sent_at: str
    thread_id: str
    stuck: NotRequired[bool]  # it will not move unless the person acts
    in_reply_to: NotRequired[str]
