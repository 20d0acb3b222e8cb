"""The least that AX's design could cost: a line through three Python processes, with one durable commit between.

Run as a program, this is one of the three. Given a path, it commits each line there before it passes it on.
"""

import os
import sqlite3
import subprocess
import sys
import time


def open_log(path):
    """With a write-ahead log that is overwritten in place, as the broker's is."""
    database = sqlite3.connect(path, isolation_level=None)
    settings = ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "wal_autocheckpoint = 50")
    database.executescript("".join(f"PRAGMA {setting};" for setting in settings) + "CREATE TABLE lines (line)")

    def commit(line):
        database.execute("INSERT INTO lines VALUES (?)", [line])

    for _ in range(100):
        commit(b"x" * 1024)
    return commit


class Relay:
    def __init__(self, path):
        self._stages = []
        for arguments in ([], [path], []):
            source = self._stages[-1].stdout if self._stages else subprocess.PIPE
            command = [sys.executable, __file__, *arguments]
            self._stages.append(subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, bufsize=0))
        self.time_one("to start it")

    def time_one(self, text):
        line, began = text.encode(), time.monotonic()
        self._stages[0].stdin.write(line)
        self._stages[-1].stdout.read(65_536)
        return time.monotonic() - began

    def close(self):
        self._stages[0].stdin.close()


if __name__ == "__main__":
    keep = open_log(sys.argv[1]) if sys.argv[1:] else len
    while data := os.read(0, 65_536):
        keep(data)
        os.write(1, data)
