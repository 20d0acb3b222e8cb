"""Reasons and notices, put into words. Each is true whenever its record is, and names a remedy that works."""

from agent_exchange._protocol.reasons import News, Notice, Reason, Why

_REASONS = {
    Why.OFFLINE: "{name} is offline; mail waits for `ax {detail} -name {name}`.",
    Why.NOT_ATTACHED: "{name} is offline; mail waits for it to attach.",
    Why.NOT_COLLECTED: "{name} is offline; mail waits for `ax wait` or `ax log`.",
    Why.STARTING: "{name} is starting; mail waits. Its terminal may show a dialog.",
    Why.DETACHED: "{name} shows another conversation; mail waits for `ax rebind {name}`, or a return to its own.",
    Why.AT_DIALOG: "{name} waits for the person to answer a dialog.",
    Why.BUSY: "{name} is busy.",
    Why.ON_HOLD: "{name}'s mail is on hold until `ax policy {name} accept`.",
    Why.REFUSING: "{name}'s mail is refused until `ax policy {name} accept`.",
    Why.CANNOT_WAKE: "{name} cannot be woken: {detail}",
    Why.WAKER_AWAY: "{name}'s waker is not connected. AX will look into it in a moment.",
    Why.WAKER_RESTARTING: "{name}'s waker is not connected. AX is restarting it. If that lasts, see {detail}.",
    Why.WAKER_SILENT: "{name}'s waker is not connected, though it runs. It may be stopped or slow: see {detail}.",
    Why.WAKER_UNSTARTABLE: "{name}'s waker is not connected, and AX cannot restart it: {detail}",
    Why.BRIDGE_GONE: "{name}'s waker is not connected. {detail}",
    Why.ADAPTER_SAYS: "{detail}",
    Why.IN_INBOX: "the person has not read it yet. It is in `ax inbox`.",
    Why.NOT_PULLED: "nothing wakes {name}: it has to call get_message.",
    Why.BEHIND: "it is behind {id}:",
    Why.BEHIND_UNCERTAIN: (
        "it is behind {id}, which is uncertain. The person can run `ax resolve {id} retry` or `abandon`."
    ),
    Why.DECLINED: "{name}'s harness declined the wake. AX will try again.",
    Why.TOO_DEEP: (
        "its thread has reached the thread_depth limit. The person can let it go on with `ax resolve {id} retry`."
    ),
    Why.RESTORED: (
        "it comes from an older copy of the mailbox, and {name} may have had it since. "
        "The person can run `ax resolve {id} retry` or `ax resolve {id} abandon`."
    ),
    Why.UNCONFIRMED: "{name}'s harness has not confirmed the wake yet.",
    Why.UNCERTAIN: (
        "{name}'s harness may have taken the wake, so AX will not repeat it, and later mail waits. "
        "The person can look at {name}, then run `ax resolve {id} retry` or `ax resolve {id} abandon`."
    ),
    Why.UNREAD: "{name}'s harness has the wake, and its model has not read the text yet.",
    Why.UNANSWERED: "{name} has the text, and has neither replied nor acknowledged it.",
    Why.WAKE_CANCELLED: (
        "its wake was cancelled at {name}'s terminal, or reached another conversation. "
        "The person can send it again with `ax resolve {id} retry`."
    ),
    Why.CAN_RETRY: "The person can wake it again with `ax resolve {id} retry`.",
    Why.REPLY_WITHHELD: "its reply {id} is {detail}:",
    Why.EXPIRED: (
        "{name} did not take it in time. Send it again as a new message, with a new key if it had one. "
        "Or the person can run `ax resolve {id} retry`."
    ),
    Why.REFUSED: (
        "the person had {name} refuse mail, or has forgotten that name. "
        "Once {name} takes mail again, send it as a new message, with a new key if it had one."
    ),
    Why.ABANDONED: (
        "the person withdrew it. If it is wanted after all, send it as a new message, with a new key if it had one."
    ),
}
_NOTICES = {
    News.FAILED: "Your message {id} to {recipient} is {status}: {explanation}",
    News.UNCERTAIN: "Your message {id} to {recipient} is uncertain: {explanation}",
    News.OVERDUE: "Your message {id} to {recipient} is overdue: {explanation}",
}


def word_reasons(*reasons: Reason | None) -> str:
    return " ".join(
        _REASONS[reason.why].format(name=reason.name, id=reason.message_id, detail=reason.detail)
        for reason in reasons
        if reason
    )


def word_notice(notice: Notice) -> str:
    return _NOTICES[notice.news].format(
        id=notice.message_id,
        recipient=notice.recipient,
        status=notice.status,
        explanation=word_reasons(*notice.explanation),
    )
