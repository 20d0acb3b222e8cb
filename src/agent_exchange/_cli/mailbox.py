"""`ax backup`, `ax restore` and `ax repair`. They are the person's, and safe while agents run."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.setup.broker import ask_broker
from agent_exchange._cli.text import print_result
from agent_exchange._client import Client
from agent_exchange._client.speaker import persons_home
from agent_exchange._mailbox.maintenance import Rebuilt, back_up, check_backup, rebuild
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Agents
from agent_exchange._system.home import Home, try_lock
from agent_exchange._system.process import poll

_STOP_SECONDS = 60  # a broker may first have to save a rescue copy
_IDS_TO_LIST = 10


def backup(words: list[str]) -> int:
    parser = Parser(
        "backup",
        "FILE",
        "ax backup ~/ax-mail.db",
        about="Agents can go on meanwhile. It replaces an earlier backup, and no other file.",
    )
    parser.add_argument("file", metavar="FILE", type=Path)
    options = parser.read(words)
    home, file = persons_home(), Path(os.path.expanduser(options.file)).absolute()
    with Client(home) as client:
        client.call(Agents())  # the broker makes a missing mailbox, and refuses one that is out of place
    try:
        messages = back_up(home.mailbox, file)
    except OSError as error:
        raise AxError("bad_file", f"cannot write {file}: {error.strerror}. Choose another file.") from error
    saved = {"file": str(file), "messages": messages}
    return print_result(options, saved, f"Saved {file}. Messages in it: {messages:,}.")


def restore(words: list[str]) -> int:
    parser = Parser(
        "restore",
        "FILE [options]",
        "ax restore ~/ax-mail.db",
        about="Newer mail stays, as far as the mailbox can be read.\nAgents carry on, and the old file is kept.",
    )
    parser.add_argument("file", metavar="FILE", type=Path, help="as `ax backup` wrote it")
    _add_deliver(parser)
    options = parser.read(words)
    home, file = persons_home(), Path(os.path.expanduser(options.file))
    check_backup(file, home.mailbox)
    return _rebuild_and_report(home, file, options)


def repair(words: list[str]) -> int:
    parser = Parser(
        "repair",
        "[options]",
        "ax repair",
        about="It also rebuilds the indexes and search.\nAgents carry on, and the old file is kept.",
    )
    _add_deliver(parser)
    options = parser.read(words)
    return _rebuild_and_report(persons_home(), None, options)


def _add_deliver(parser: Parser) -> None:
    parser.add_argument(
        "--deliver", action="store_true", help="release held mail from an older copy, even if it was delivered since"
    )


def _rebuild_and_report(home: Home, file: Path | None, options: Namespace) -> int:
    os.umask(0o077)
    with _no_broker(home):
        rebuilt = rebuild(home.mailbox, file, deliver=options.deliver)
    return print_result(options, rebuilt._asdict(), *_describe(rebuilt))


@contextmanager
def _no_broker(home: Home) -> Iterator[None]:
    """Running agents start a stopped broker again at once, so this takes the broker's own lock."""

    def take_broker_lock() -> int | None:
        ask_broker(home, stop=True)
        return try_lock(home.broker_lock)

    with ExitStack() as locks:
        if (start_lock := poll(lambda: try_lock(home.start_lock), 3)) is not None:
            locks.callback(os.close, start_lock)
        if (broker_lock := poll(take_broker_lock, _STOP_SECONDS)) is None:
            raise AxError("broker_unavailable", f"the broker has not stopped. Its pid is in {home.log}.")
        locks.callback(os.close, broker_lock)
        yield


def _describe(rebuilt: Rebuilt) -> Iterator[str]:
    yield f"The mailbox has been rebuilt, with its indexes and search. Messages in it: {rebuilt.messages:,}."
    for path in rebuilt.unreadable:
        yield f"Nothing could be read from {path}. If you have a backup, `ax restore FILE` adds its mail."
    if rebuilt.lost_messages:
        yield f"Messages too damaged to save: {rebuilt.lost_messages:,}."
    if rebuilt.lost_texts:
        yield f"These have lost their text, and any that were waiting are withdrawn: {_listed(rebuilt.lost_texts)}"
    if rebuilt.held:
        yield f"These were waiting in an older copy, and are held as they may have run since: {_listed(rebuilt.held)}"
        yield "`ax resolve ID retry` releases one, and `ax repair --deliver` all of them."
    for path in rebuilt.kept:
        yield f"Kept as it was: {path}"


def _listed(ids: list[str]) -> str:
    return " ".join(ids[:_IDS_TO_LIST]) + (f" and {len(ids) - _IDS_TO_LIST:,} more" if ids[_IDS_TO_LIST:] else "")
