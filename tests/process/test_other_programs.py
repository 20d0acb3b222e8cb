"""Other programs at the mailbox's file: mail goes on for as long as the contents are the broker's own."""

import itertools
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agent_exchange._mailbox.database import Database
from agent_exchange._mailbox.files import Displacement, log_of
from agent_exchange._protocol.errors import AxError

# In a process of its own, because a file that is closed here would lose the locks of the connection under test.
OTHER_PROGRAM = """
import os, shutil, sqlite3, sys
mailbox, copy = sys.argv[1], sys.argv[1] + ".copy"
for deed in sys.argv[2:]:
    if deed == "touch":
        os.utime(mailbox, (1, 1))
    elif deed == "copy":
        shutil.copyfile(mailbox, copy)
    elif deed == "back up":
        sqlite3.connect(mailbox).backup(sqlite3.connect(copy))
    elif deed == "put back":
        shutil.copy2(copy, mailbox)
    else:
        sqlite3.connect(mailbox).execute(deed.replace("COPY", repr(copy))).fetchall()
"""
CHECKPOINTS = [f"PRAGMA wal_checkpoint({mode})" for mode in ("PASSIVE", "RESTART", "TRUNCATE")]
HARMLESS = [["touch"], ["VACUUM"], ["VACUUM", CHECKPOINTS[2]], ["copy", "put back"], *([one] for one in CHECKPOINTS)]


def meddle(mailbox, *deeds):
    subprocess.run([sys.executable, "-I", "-S", "-c", OTHER_PROGRAM, mailbox, *deeds], check=True)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "mailbox.db")) as database:
        database.run("CREATE TABLE notes (text)")
        for _ in range(2):
            store(database)
            database.checkpoint()
        yield database


def store(database):
    database.begin()
    database.run("INSERT INTO notes VALUES ('note')")
    database.commit()


def test_mail_goes_on_after_a_touch_a_vacuum_or_a_checkpoint(box, web):
    sent = []
    for deeds in (["touch"], ["VACUUM"], ["VACUUM", CHECKPOINTS[2]], [CHECKPOINTS[0]]):
        meddle(box.state / "mailbox.db", *deeds)
        sent.append(box.send("web", f"heron {len(sent)}"))
        assert web.wake()["message_id"] == sent[-1]
        web.call("ack_message", message_id=sent[-1])
    box.ax("broker", "stop")
    assert len(box.call("log", search="heron")) == len(sent)


def test_no_harmless_deed_stops_a_commit_wherever_the_last_checkpoint_was(database):
    for deeds, is_checkpointed in itertools.product(HARMLESS, (False, True)):
        store(database)
        if is_checkpointed:
            database.checkpoint()
        meddle(database.path, *deeds)
    store(database)
    assert database.value("SELECT count(*) FROM notes") == 3 + 2 * len(HARMLESS)


@pytest.mark.parametrize("copying", [["copy"], [CHECKPOINTS[0], "copy"], ["back up"], ["VACUUM INTO COPY"]], ids=str)
@pytest.mark.parametrize("checkpoint", ["the broker's", CHECKPOINTS[0], CHECKPOINTS[2]])
def test_a_copy_that_lacks_only_the_last_commit_is_an_overwrite(database, copying, checkpoint):
    meddle(database.path, *copying)
    store(database)
    if checkpoint in CHECKPOINTS:
        meddle(database.path, checkpoint, "put back")
    else:
        database.checkpoint()
        meddle(database.path, "put back")
    with pytest.raises(AxError, match="changed by another program"):
        store(database)


def test_a_file_that_keeps_its_header_and_loses_its_end_is_an_overwrite(database):
    os.truncate(database.path, 8192)
    assert database.placement.check() is Displacement.OVERWRITTEN


def test_an_emptied_log_is_an_overwrite(database):
    store(database)
    os.truncate(log_of(database.path), 0)
    assert database.placement.check() is Displacement.OVERWRITTEN


def test_a_reader_that_holds_checkpoints_back_is_no_overwrite(database):
    with closing(sqlite3.connect(database.path)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM notes").fetchall()
        for _ in range(3):
            store(database)
            database.checkpoint()
        meddle(database.path, "touch")
        store(database)
    meddle(database.path, CHECKPOINTS[2])
    assert database.placement.check() is None


def test_a_commit_runs_no_statement_for_the_seal_and_an_idle_mailbox_runs_none_at_all(database):
    statements = []
    database.connection.set_trace_callback(statements.append)
    database.checkpoint()
    store(database)
    assert [statement.split()[0] for statement in statements] == ["BEGIN", "INSERT", "COMMIT"]
