"""Checking, backing up and rebuilding the mailbox. No file that holds mail is ever deleted or changed in place.

An older copy of the mailbox cannot know what was delivered since. So its waiting mail is held, unless the current
mailbox vouches for it.
"""

import errno
import os
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from agent_exchange._protocol import delivery_rules
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Hold, Message
from agent_exchange._protocol.states import UNSEEN
from agent_exchange._system.given_files import check_regular
from agent_exchange._system.home import sync

from . import Mailbox
from .database import storage_error
from .errands import Errand
from .files import Displacement, companions_of, kept_name, log_of, open_to_read, rescue_copy
from .merging import merge
from .salvaging import Salvage, salvage

_WRITE_FAILURES = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC", "SQLITE_IOERR_TRUNCATE")


class Rebuilt(NamedTuple):
    messages: int
    lost_messages: int
    lost_texts: list[str]
    held: list[str]
    unreadable: list[str]  # the kept files of which nothing could be read
    kept: list[str]


class _Source(NamedTuple):
    path: Path
    is_current: bool


def find_damage(mailbox: Path) -> AxError | None:
    """Reads every page, and takes no lock that a broker would wait for."""
    try:
        with closing(open_to_read(mailbox)) as reader:
            (verdict,) = reader.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(f"it is damaged ({verdict.splitlines()[-1]})")
            reader.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab (main, search, row)")
            reader.execute("SELECT count(*) FROM words").fetchone()
    except sqlite3.Error as error:
        return storage_error(mailbox, error)
    return None


def back_up(mailbox: Path, target: Path) -> int:
    """One moment of the mailbox, while a broker goes on writing. Returns the number of messages.

    Raises OSError for a fault of the target's.
    """
    with suppress(FileNotFoundError):
        check_regular(target)
    target = Path(os.path.realpath(target))
    if not _may_replace(target, mailbox):
        raise OSError(errno.EEXIST, "it is not a backup of AX's")
    with tempfile.TemporaryDirectory(prefix=".ax-backup-", dir=target.parent) as folder:
        draft = Path(folder) / "mailbox.db"
        try:
            with closing(open_to_read(mailbox)) as reader, closing(sqlite3.connect(draft)) as copy:
                reader.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")  # so that it stays one file
                (count,) = copy.execute("SELECT count(*) FROM messages").fetchone()
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") in _WRITE_FAILURES:  # the mailbox is only read
                raise OSError(errno.EIO, f"its disk is full or failing ({error})") from error
            raise storage_error(mailbox, error) from error
        if find_damage(draft):  # it must not replace a good backup
            raise storage_error(mailbox, sqlite3.DatabaseError("it is damaged, so no backup was made"))
        _put_in_place(draft, target)
    return int(count)


def _may_replace(target: Path, mailbox: Path) -> bool:
    """An empty file may be, as `mktemp` makes one. But in the state folder it is a lock or a log."""
    if target in (mailbox, *companions_of(mailbox), *(rescue_copy(mailbox, how) for how in Displacement)):
        return False
    if not target.exists() or _is_backup(target, mailbox):
        return True
    return not target.stat().st_size and not target.is_relative_to(mailbox.parent)


def check_backup(backup: Path, mailbox: Path) -> None:
    if not _is_backup(backup, mailbox):
        raise AxError("bad_file", f"{backup} does not read as a backup of AX's. Give a file that `ax backup` wrote.")


def rebuild(mailbox: Path, backup: Path | None = None, *, deliver: bool = False) -> Rebuilt:
    """The caller keeps every broker away. `deliver` releases the mail that would be held."""
    moved, overwritten = (rescue_copy(mailbox, how) for how in (Displacement.MOVED, Displacement.OVERWRITTEN))
    was_displaced = moved.exists() or overwritten.exists()
    # Oldest first.
    ours = [_Source(mailbox, not was_displaced), _Source(overwritten, False), _Source(moved, True)]
    ours = [source for source in ours if source.path.exists()]
    sources = [*([_Source(backup, False)] if backup else []), *ours] or [_Source(mailbox, True)]
    with tempfile.TemporaryDirectory(prefix=".rebuilding-", dir=mailbox.parent) as folder:
        draft = Path(folder) / "0.db"
        try:
            salvages = [_add(source, Path(folder) / f"{number}.db", draft) for number, source in enumerate(sources)]
            lost_texts = sorted({message_id for one in salvages for message_id in one.lost_texts})
            messages, lost_texts, held = _finish(draft, lost_texts, deliver)
        except sqlite3.Error as error:
            raise storage_error(mailbox, error) from error
        kept = {source.path: _keep(source.path) for source in ours}
        for companion in companions_of(mailbox):
            companion.unlink(missing_ok=True)
        _put_in_place(draft, mailbox)
    for copy in (moved, overwritten):
        copy.unlink(missing_ok=True)
    pairs = zip(sources, salvages, strict=True)
    unreadable = [str(kept[source.path]) for source, one in pairs if not one.readable and source.path in kept]
    lost = sum(one.lost_messages for one in salvages)
    return Rebuilt(messages, lost, lost_texts, held, unreadable, [*map(str, kept.values())])


def _add(source: _Source, scratch: Path, draft: Path) -> Salvage:
    found = salvage(source.path, scratch)
    if not source.is_current:
        _hold_waiting_mail(scratch)
    if scratch != draft and found.readable:
        merge(draft, scratch, is_current=source.is_current)
        scratch.unlink()
    return found


def _hold_waiting_mail(path: Path) -> None:
    """Mail for the person and their scripts runs no task. A new broker finds the running launches by itself."""
    with closing((mailbox := Mailbox(path)).database):
        mailbox.database.begin()
        mailbox.database.run("DELETE FROM launches")
        mailbox.database.run("UPDATE machines SET sent = exported")  # its envelopes may have left since
        _mark_far_mail(mailbox, is_restored=True)
        for agent in mailbox.agents.enrolled():
            for message in () if agent.kind.acts_for_person else mailbox.messages.waiting(agent.id, UNSEEN):
                _step(mailbox, message, Event.RESTORED)
        mailbox.database.commit()


def _finish(draft: Path, textless: list[str], deliver: bool) -> tuple[int, list[str], list[str]]:
    """Returns the number of messages, the ids of those that still have no text, and the ids of those held."""
    with closing((mailbox := Mailbox(draft)).database):
        mailbox.database.begin()
        found = filter(None, map(mailbox.messages.get, textless))
        lost = [message for message in found if mailbox.messages.has_lost_text(message)]
        held = mailbox.messages.find("deliveries WHERE finished_at IS NULL AND hold = ?", Hold.RESTORED)
        held = [message for message in held if not mailbox.messages.has_lost_text(message)]
        for message in lost:
            if message.status in UNSEEN:  # it is held until the broker withdraws it, and tells its sender
                _step(mailbox, message, Event.RESTORED)
                mailbox.errands.add_one(Errand.TEXT_LOST, mailbox.messages[message.id])
        for message in held if deliver else ():
            _step(mailbox, message, Event.RETRIED)
        if deliver:
            _mark_far_mail(mailbox, is_restored=False)
        mailbox.search.rebuild()
        count = mailbox.database.value("SELECT count(*) FROM messages")
        mailbox.database.commit()
    return count, [message.id for message in lost], [] if deliver else [message.id for message in held]


def _mark_far_mail(mailbox: Mailbox, *, is_restored: bool) -> None:
    """Mail that has yet to cross a link, either way, is then held where it arrives."""
    mailbox.database.run("UPDATE envelopes SET is_restored = ?", (is_restored,))
    mailbox.database.run("UPDATE identity SET restored_at = ?", (time.time() if is_restored else 0,))


def _step(mailbox: Mailbox, message: Message, event: Event) -> None:
    if changed := delivery_rules.advance(message, event, now := time.time()):
        mailbox.messages.save(message, delivery_rules.timed(changed, now, now))  # the broker works out its deadline


def _keep(path: Path) -> Path:
    """By a link, so that a crash now leaves the file where it was."""
    kept = kept_name(path)
    os.link(path, kept)
    with suppress(FileNotFoundError):
        os.link(log_of(path), log_of(kept))
    return kept


def _put_in_place(draft: Path, target: Path) -> None:
    draft.chmod(0o600)
    sync(draft)
    draft.replace(target)
    sync(target.parent)


def _is_backup(path: Path, mailbox: Path) -> bool:
    if not path.is_file() or (mailbox.exists() and path.samefile(mailbox)):
        return False
    with suppress(sqlite3.Error), closing(open_to_read(path, "immutable=1")) as reader:
        return reader.execute("SELECT 1 FROM sqlite_master WHERE name = 'search_progress'").fetchone() is not None
    return False
