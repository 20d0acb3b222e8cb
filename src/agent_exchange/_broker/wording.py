"""Reasons and notices, put into words. Each is true whenever its record is, and names a remedy that works."""

import json
import math
from itertools import groupby

from agent_exchange._protocol.reasons import News, Notice, Reason, Why
from agent_exchange._protocol.sessions import Cause

_REASONS = {
    Why.OFFLINE: "{name} is offline; mail waits for `ax {detail} -name {name}`.",
    Why.NOT_ATTACHED: "{name} is offline; mail waits for it to attach.",
    Why.NOT_COLLECTED: "{name} is a script, which nothing wakes; mail waits for `ax wait` or `ax log`.",
    Why.STARTING: "{name} is starting; mail waits. Its terminal may show a dialog.",
    Why.DETACHED: "{name} shows another conversation; mail waits for `ax rebind {name}`, or a return to its own.",
    Why.AT_DIALOG: "{name} waits for the person to answer a dialog.",
    Why.BUSY: "{name} is busy.",
    Why.SUSPENDED: "{name} is suspended; mail waits until the person runs `fg` in its terminal.",
    Why.TURN_FAILED: "{name}'s last turn failed: {detail}.",
    Why.WILL_RETRY: "AX will try its mail again {detail}, or once any turn of {name}'s succeeds.",
    Why.AWAITS: "{name} waits for a reply from {detail}.",
    Why.ON_HOLD: "{name}'s mail is on hold until `ax policy {name} accept`.",
    Why.REFUSING: "{name}'s mail is refused until `ax policy {name} accept`.",
    Why.CANNOT_WAKE: "{name} cannot be woken: {detail}",
    Why.WAKER_AWAY: "{name}'s waker is not connected. AX will look into it in a moment.",
    Why.WAKER_RESTARTING: "{name}'s waker is not connected. AX is restarting it. If that lasts, see {detail}.",
    Why.WAKER_SILENT: "{name}'s waker is not connected, though it runs. It may be stopped or slow: see {detail}.",
    Why.WAKER_UNSTARTABLE: "{name}'s waker is not connected, and AX cannot restart it: {detail}",
    Why.BRIDGE_GONE: "{name}'s waker is not connected. {detail}",
    Why.ADAPTER_SAYS: "{detail}",
    Why.BEING_CLAIMED: "the command that waits for it is about to take it.",
    Why.IN_INBOX: "the person has not read it yet. It is in `ax inbox`.",
    Why.NOT_PULLED: "nothing wakes {name}: it has to call get_message.",
    Why.BEHIND: "it is behind {id}:",
    Why.BEHIND_UNCERTAIN: (
        "it is behind {id}, which is uncertain. "
        "The person can run `ax resolve {id} retry` or `ax resolve {id} abandon`."
    ),
    Why.DECLINED: "{name}'s harness declined the wake. AX will try again.",
    Why.TOO_DEEP: (
        "its thread has reached the thread_depth limit. The person can let it go on with `ax resolve {id} retry`."
    ),
    Why.RESTORED: (
        "it comes from an older copy of the mailbox, and {name} may have had it since. "
        "The person can run `ax resolve {id} retry` or `ax resolve {id} abandon`."
    ),
    Why.MOVED: (
        "the name {name} has moved to another project since it was sent. "
        "The person can deliver it there with `ax resolve {id} retry`, or run `ax cancel {id}`."
    ),
    Why.BEING_GATHERED: "{name} will get it together with the other answers to its request.",
    Why.UNCONFIRMED: "{name}'s harness has not confirmed the wake yet.",
    Why.UNCERTAIN: (
        "{name}'s harness may have taken the wake, so AX will not repeat it, and later mail waits. "
        "The person can look at {name}, then run `ax resolve {id} retry` or `ax resolve {id} abandon`."
    ),
    Why.UNREAD: "{name}'s harness has the wake, and its model has not read the text yet.",
    Why.UNACKNOWLEDGED: "{name} has the text, and has neither replied nor acknowledged it.",
    Why.IN_HAND: "{name} has the text, and the turn that read it has not completed.",
    Why.UNANSWERED: "{name} has read it, and has not replied yet.",
    Why.WAKE_CANCELLED: (
        "its wake was cancelled at {name}'s terminal, or reached another conversation. "
        "The person can send it again with `ax resolve {id} retry`."
    ),
    Why.CAN_RETRY: "The person can wake it again with `ax resolve {id} retry`.",
    Why.REPLY_WITHHELD: "its reply {id} is {detail}:",
    Why.EXPIRED: (
        "it did not reach {name} in time. Send it again as a new message, with a new key if it had one. "
        "Or the person can run `ax resolve {id} retry`."
    ),
    Why.REFUSED: (
        "the person had {name} refuse mail, or has forgotten that name. "
        "Once {name} takes mail again, send it as a new message, with a new key if it had one."
    ),
    Why.ABANDONED: (
        "it was withdrawn. If it is wanted after all, send it as a new message, with a new key if it had one."
    ),
    Why.INTERRUPTED: "the person interrupted {name} before it had replied.",
    Why.IGNORED: "{name} was woken and then reminded, and its model did not read it.",
    Why.NAME_MOVED: "the name {name} moved to another project before it had replied.",
    Why.LEFT_UNANSWERED: "{name} read it and was reminded, but ended its turn with no reply. See its screen.",
    Why.ONLY_ACKNOWLEDGED: "{name} acknowledged it with no reply.",
    Why.CAN_ASK_AGAIN: "Ask again if you still need it. The person can also run `ax forward {id} NAME`.",
    Why.AWAY: "{name} is away, so mail waits, both ways. {detail}",
    Why.IN_TRANSIT: "it is on its way to {name}.",
    Why.ARRIVED: "it has arrived at {name}, and waits its turn.",
    Why.NEVER_LEFT: (
        "{name} was away until its time to live was over, so it never left this machine. "
        "Send it again as a new message, or the person can run `ax resolve {id} retry`."
    ),
    Why.NEVER_CONFIRMED: (
        "its time to live is over, and {name} has not confirmed it. It may have arrived, so do not simply repeat it. "
        "See `ax links`."
    ),
    Why.UNLINKED_BEFORE: "the link to {name} was ended before it had left this machine.",
    Why.UNLINKED_SINCE: "{name} was unlinked, or has a new mailbox. It may have been acted on there, so ask first.",
    Why.LOST_THERE: "{name} has no record of it any more, as after a restore. It may have been acted on, so ask first.",
    Why.REPLY_LOST: "it was answered on {name}, but that reply was withdrawn or refused on its way. Ask again.",
    Why.MACHINE_ON_HOLD: "all mail from its sender's machine is on hold until `ax policy @{detail} accept`.",
    Why.MACHINE_REFUSED: "all mail from its sender's machine is refused until `ax policy @{detail} accept`.",
    Why.NOT_SHARED: "no agent named {name} is shared. See `ax agents`.",
    Why.AMBIGUOUS: "several teams have a {name}. Write TEAM/{name}.",
    Why.OVER_LIMIT: "it is over the {detail} limit.",
    Why.UNREADABLE: "AX could not read it. Upgrade AX on both machines.",
}
_CAUSES = {
    Cause.RATE_LIMIT: "its model's provider reports a rate or usage limit",
    Cause.SIGN_IN: "its sign-in was refused, so the person has to sign in again",
    Cause.BILLING: "its model's provider reports a billing problem",
    Cause.PROVIDER: "its model's provider returned an error",
}
_NOTICES = {
    News.FAILED: "Your message {id} to {other} is {status}: {explanation}",
    News.UNCERTAIN: "Your message {id} to {other} is uncertain: {explanation}",
    News.OVERDUE: "Your message {id} to {other} is overdue: {explanation}",
    News.DELAYED: "Your request {id} to {other} is delayed, and stays open, so do not repeat it: {explanation}",
    News.NO_REPLY: "Your request {id} to {other} has ended with no reply: {explanation}",
    News.FORWARDED: "The person has handed your message {id} to {other}, who will answer it.",
    News.GATHERED: "Your request {id} to {other} has ended for all of them. See `answers`.",
    News.STOP: "Stop work on {id} from {other}: it has been withdrawn from you. It needs no reply.",
    News.REMINDER: (
        "Reminder: {other} still waits for your reply to {id}. Answer it with reply, even if only to say why you "
        "cannot. Repeat no work that is done."
    ),
    News.REMINDER_UNREAD: "Reminder: you have not read {id} from {other}, who waits for a reply. Use get_message.",
    News.REMINDER_CUT_SHORT: (
        "Reminder: your turn was cut short after you had read {id} from {other}. Finish what is left of it, and "
        "reply if it expects that. Repeat no work that is done. get_message shows it again."
    ),
    News.REMINDER_DEADLOCK: (
        "Reminder: {other} waits for your reply to {id}, and those you wait for are waiting too, so nobody will move. "
        "Answer it with reply now, as well as you can."
    ),
}
_NOTICE_CHARACTERS = 4000
_MOST_WITH_IDS = 20_000
_MORE_NOTICES = "There is more. delivery_status tells what has become of each of these:"
_INSTRUCTIONS = {News.STOP, News.REMINDER, News.REMINDER_UNREAD, News.REMINDER_CUT_SHORT, News.REMINDER_DEADLOCK}
SHARED_CHECKOUT = (
    "AX warning: another running agent works in your git checkout. Changes that you did not make may be its work, so "
    "do not revert, stash or commit them. list_agents shows who it is, and the files that it has edited."
)
MORE_WARNINGS = "AX warning: other agents have edited more of the files that you edited. list_agents shows the latest."
_OVERWRITE = (
    "AX warning: the agent {other} edited the file {path} {when} you did. Read it again before you change it, and "
    "agree with {other} on who edits it."
)
_PATH_CHARACTERS = 300


def word_overwrite(other: str, path: str, *, reader_was_later: bool) -> str:
    return _OVERWRITE.format(other=other, path=_quoted(path), when="before" if reader_was_later else "after")


def word_collision(one: str, other: str, paths: list[str], *, is_overwrite: bool) -> str:
    files = _quoted(paths[0]) + (f" and {len(paths) - 1} more" if paths[1:] else "")
    risk = ", so one may overwrite the other" if is_overwrite else " in two worktrees, so a merge may conflict"
    return f"{one} and {other} have both edited {files}{risk}."


def _quoted(path: str) -> str:
    """As a JSON string on one line, in which nothing can open or close a harness's tags."""
    text = json.dumps(path if len(path) <= _PATH_CHARACTERS else f"…{path[-_PATH_CHARACTERS:]}", ensure_ascii=False)
    text = text.replace("<", "\\u003c").replace(">", "\\u003e")
    return "".join(character if character.isprintable() else json.dumps(character)[1:-1] for character in text)


def word_failure(cause: Cause, harness_says: str) -> str:
    """Quoted, as the harness's words may come from its provider."""
    return _CAUSES[cause] + (f" ({json.dumps(harness_says, ensure_ascii=False)})" if harness_says else "")


def word_delay(seconds: float) -> str:
    """Roughly, so that a reason does not change with every second."""
    return "within a minute" if seconds <= 60 else f"within {math.ceil(seconds / 60)} minutes"


def word_reasons(*reasons: Reason | None) -> str:
    """Those that hold on another machine say so, as their names and remedies are that machine's."""
    words = []
    for machine, group in groupby(filter(None, reasons), key=lambda reason: reason.machine):
        words += [f"On {machine}:"] if machine else []
        words += [_REASONS[one.why].format(name=one.name, id=one.message_id, detail=one.detail) for one in group]
    return " ".join(words)


def word_notice(notice: Notice) -> str:
    return _NOTICES[notice.news].format(
        id=notice.message_id,
        other=notice.other_end,
        status=notice.status,
        explanation=word_reasons(*notice.explanation),
    )


def word_merged(text: str, notice: Notice) -> str | None:
    """None if there is no room. A flood of news shrinks to ids, as each further message would cost a model a turn."""
    if (line := word_notice(notice)) in text:
        return text
    if len(text) < _NOTICE_CHARACTERS:
        return f"{text}\n{line}"
    if notice.news in _INSTRUCTIONS or len(text) > _MOST_WITH_IDS:
        return None
    return f"{text} {notice.message_id}" if _MORE_NOTICES in text else f"{text}\n{_MORE_NOTICES} {notice.message_id}"
