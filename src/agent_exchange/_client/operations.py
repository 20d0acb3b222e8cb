"""One typed method for each request in `_protocol.requests`. Each says for itself whether it may be made twice.

Every command and bridge pays for what the client loads, so modules that only name types are not loaded here.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, cast

from agent_exchange._protocol.errors import AxError, too_large
from agent_exchange._protocol.wire import MAX_INPUT_BYTES, MAX_MESSAGE_BYTES

if TYPE_CHECKING:
    from agent_exchange._protocol import results
    from agent_exchange._protocol.links import Dialling, LinkFacts, LinkInfo, Route, Unlinked
    from agent_exchange._protocol.phases import Phase
    from agent_exchange._protocol.states import Policy
    from agent_exchange._system.launch_folder import LaunchRecord

    from .arguments import Enrolling, LogFilter


class Call:
    """A request, and what to do when its answer is lost."""

    def __init__(
        self, op: str, fields: dict[str, object], *, repeatable: bool = True, retry_key: str | None = None
    ) -> None:
        self.op = op
        self.fields = fields
        self.repeatable = repeatable  # made twice, it has the effect of one
        self.retry_key = retry_key  # with which the caller can make it again later


def new_key() -> str:
    """The time comes first so that new keys land together in the mailbox's index."""
    return f"{time.time_ns() >> 20:011x}{os.urandom(6).hex()}"


class Operations:
    """A target is passed on as it was typed: only the broker can say which names come near a wrong one."""

    def _perform(self, call: Call) -> object:
        raise NotImplementedError

    def _await(self, call: Call, seconds: float | None) -> object:
        """For a request that the broker answers when something happens. None if `seconds` pass first."""
        raise NotImplementedError

    def about(self) -> results.About:
        return cast("results.About", self._perform(Call("about", {})))

    # Names.

    def enroll(self, launch_id: str, record: LaunchRecord, asked: Enrolling) -> results.Enrolled:
        fields: dict[str, object] = {
            "launch": launch_id,
            "name": record.name,
            "harness": record.harness,
            "workspace": record.workspace,
            "token": record.token,
            "process": record.process,
            "pulls": record.pulls,
            "waker": record.waker,
            "remedy": record.remedy,
            **asked._asdict(),
        }
        return cast("results.Enrolled", self._perform(Call("enroll", fields)))

    def leave(self, failure: str = "") -> None:
        self._perform(Call("leave", {"failure": _as_line(failure)}))

    def agents(self, *, detail: bool = False, everyone: bool = False) -> results.Listing:
        return cast("results.Listing", self._perform(Call("agents", {"detail": detail, "everyone": everyone})))

    def sessions(self, names: list[str]) -> list[results.SavedSession]:
        return cast("list[results.SavedSession]", self._perform(Call("sessions", {"names": names})))

    def approval(self, team: str, approve: results.TeamApproval | None = None) -> results.TeamApproval | None:
        return cast("results.TeamApproval | None", self._perform(Call("approval", {"team": team, "approve": approve})))

    def set_role(self, name: str, role: str) -> results.RoleSet:
        return cast("results.RoleSet", self._perform(Call("role", {"name": name, "role": role})))

    def set_policy(self, name: str, policy: Policy) -> results.PolicySet:
        return cast("results.PolicySet", self._perform(Call("policy", {"name": name, "policy": policy})))

    def allow(self, sender: str, recipient: str, *, revoke: bool = False) -> results.Allowed:
        call = Call("allow", {"sender": sender, "recipient": recipient, "revoke": revoke})
        return cast("results.Allowed", self._perform(call))

    def rebind(self, name: str) -> results.Rebound:
        return cast("results.Rebound", self._perform(Call("rebind", {"name": name})))

    def forget(self, name: str) -> results.Forgotten:
        return cast("results.Forgotten", self._perform(Call("forget", {"name": name}, repeatable=False)))

    # Mail.

    def send(
        self,
        target: str,
        text: str,
        *,
        key: str | None = None,
        ttl: float | None = None,
        awaited: bool = False,
        expect_reply: bool = False,
        urgent: bool = False,
        gather: bool = False,
        joins: str | None = None,
        is_piped: bool = False,
    ) -> results.Sent | results.SentToSeveral:
        manner = {"awaited": awaited, "expect_reply": expect_reply, "urgent": urgent, "gather": gather}
        return self._post(
            "send", text, key, {"target": target, "ttl_seconds": ttl, "joins": joins, "is_piped": is_piped, **manner}
        )

    def reply(
        self,
        message_id: str,
        text: str,
        *,
        key: str | None = None,
        expect_reply: bool = False,
        urgent: bool = False,
        is_piped: bool = False,
    ) -> results.Sent:
        return self._post(
            "reply",
            text,
            key,
            {"message_id": message_id, "expect_reply": expect_reply, "urgent": urgent, "is_piped": is_piped},
        )

    def _post(self, op: str, text: str, key: str | None, fields: dict[str, object]) -> results.Sent:
        _check_text(text)
        key = new_key() if key is None else key
        call = Call(op, fields | {"text": text, "client_message_id": key}, retry_key=key)
        return cast("results.Sent", self._perform(call))

    def get(
        self, message_id: str | None = None, *, thread: bool = False, offset: int = 0
    ) -> results.Letter | results.Sent | results.NoMail:
        """`Sent` is for a message whose text is withheld."""
        call = Call("get", {"key": new_key(), "message_id": message_id, "thread": thread, "offset": offset})
        return cast("results.Letter | results.Sent | results.NoMail", self._perform(call))

    def await_mail(self, key: str, seconds: float | None) -> results.Letter | None:
        """The same `key` gives the same message again."""
        return cast("results.Letter | None", self._await(Call("receive", {"key": key}), seconds))

    def ack(self, message_id: str) -> results.Acknowledged:
        return cast("results.Acknowledged", self._perform(Call("ack", {"message_id": message_id})))

    def track(self, message_id: str) -> results.Timeline:
        return cast("results.Timeline", self._perform(Call("track", {"message_id": message_id})))

    def progress(self, message_id: str) -> results.Progress:
        """Takes the reply, if there is one."""
        return cast("results.Progress", self._perform(Call("wait", {"message_id": message_id})))

    def await_progress(self, last: results.Progress, seconds: float | None) -> results.Progress | None:
        known = {"message_id": last["message_id"], "seen": len(last["events"]), "reason": last.get("reason", "")}
        return cast("results.Progress | None", self._await(Call("wait", known), seconds))

    def log(
        self, wanted: LogFilter, limit: int, *, before: int | None = None, after: int | None = None
    ) -> list[results.LogEntry]:
        """`before` and `after` are positions."""
        call = Call("log", {**wanted._asdict(), "limit": limit, "before": before, "after": after})
        return cast("list[results.LogEntry]", self._perform(call))

    def resolve(self, message_id: str, action: Literal["retry", "abandon"]) -> results.Sent:
        call = Call("resolve", {"message_id": message_id, "action": action}, repeatable=False)
        return cast("results.Sent", self._perform(call))

    # Requests.

    def outstanding(self) -> results.Outstanding:
        return cast("results.Outstanding", self._perform(Call("outstanding", {})))

    def pending(self, name: str | None) -> list[results.OpenRequest]:
        return cast("list[results.OpenRequest]", self._perform(Call("pending", {"name": name})))

    def cancel(self, message_id: str) -> results.Acknowledged:
        return cast("results.Acknowledged", self._perform(Call("cancel", {"message_id": message_id})))

    def forward(self, message_id: str, target: str) -> results.Sent:
        call = Call("forward", {"message_id": message_id, "target": target}, repeatable=False)
        return cast("results.Sent", self._perform(call))

    def interrupt(self, name: str, text: str | None, *, is_piped: bool = False) -> results.Interrupted:
        _check_text(text)
        call = Call("interrupt", {"name": name, "text": text, "is_piped": is_piped}, repeatable=False)
        return cast("results.Interrupted", self._perform(call))

    # Other machines.

    def link(
        self,
        name: str,
        route: Route | None = None,
        *,
        mailbox: str | None = None,
        dialling: Dialling | None = None,
        share: str | None = None,
        only_check: bool = False,
    ) -> None:
        facts = {"route": route, "mailbox": mailbox, "dialling": dialling, "share": share}
        self._perform(Call("link", {"name": name, "only_check": only_check, **facts}))

    def unlink(self, name: str) -> Unlinked:
        return cast("Unlinked", self._perform(Call("unlink", {"name": name}, repeatable=False)))

    def links(self) -> list[LinkInfo]:
        return cast("list[LinkInfo]", self._perform(Call("links", {})))

    def route(self, name: str) -> LinkFacts:
        return cast("LinkFacts", self._perform(Call("route", {"name": name})))

    def await_relink(self, name: str, stamp: str, trouble: str, seconds: float) -> None:
        """Say why the link is down, and wait until the person has made it anew or ended it."""
        self._await(Call("route", {"name": name, "stamp": stamp, "trouble": _as_line(trouble)}), seconds)

    # Opening peers.

    def reserve(
        self,
        reservation_id: str,
        origin: str,
        harness: str,
        name: str,
        cwd: str,
        args: Sequence[str],
        *,
        own: bool = False,
    ) -> results.Spawned:
        wanted = {"id": reservation_id, "origin": origin, "harness": harness, "name": name, "cwd": cwd}
        return cast("results.Spawned", self._perform(Call("reserve", {**wanted, "args": list(args), "own": own})))

    def opened(self, reservation_id: str, phase: Phase, *, pane: str = "", note: str = "") -> results.Spawned:
        call = Call("opened", {"id": reservation_id, "phase": phase, "pane": pane, "note": _as_line(note)})
        return cast("results.Spawned", self._perform(call))

    def reservations(self, name: str | None) -> list[results.Spawned]:
        return cast("list[results.Spawned]", self._perform(Call("reservations", {"name": name})))


def copies_in(sent: results.Sent | results.SentToSeveral, target: str) -> list[results.SentCopy]:
    """One for each recipient, whether the target was a group or not."""
    if "messages" in sent:
        return cast("results.SentToSeveral", sent)["messages"]
    return [cast("results.SentCopy", {"target": target, **sent})]


def _as_line(text: str) -> str:
    return text[:2000].encode(errors="replace").decode()


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        return  # the broker names the mistake
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise AxError("bad_text", "the text is not valid UTF-8: it holds a lone surrogate or a stray byte.") from None
    if size > MAX_INPUT_BYTES + MAX_MESSAGE_BYTES:
        raise too_large(size, None)
