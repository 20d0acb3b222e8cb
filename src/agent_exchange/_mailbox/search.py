"""The full-text index. It is brought up to date in small slices, apart from the mail's own transactions."""

from contextlib import closing

from .database import Database

_SLICE_TEXTS = 100
_SLICE_CHARACTERS = 200_000
_MOST_COMPLETIONS = 16
_MOST_COMPLETED_WORDS = 8


class Search:
    def __init__(self, database: Database) -> None:
        self._db = database

    def is_behind(self) -> bool:
        unindexed = "SELECT 1 FROM texts WHERE message > (SELECT seq FROM search_progress)"
        return bool(self._db.value(f"SELECT EXISTS ({unindexed}) OR EXISTS (SELECT 1 FROM search_outdated)"))

    def index_slice(self) -> None:
        for seq, text in self._slice("search_outdated", 0):
            self._db.run("INSERT INTO search (search, rowid, text) VALUES ('delete', ?, ?)", (seq, text))
            self._db.run("INSERT INTO search (rowid, text) SELECT message, text FROM texts WHERE message = ?", (seq,))
            self._db.run("DELETE FROM search_outdated WHERE message = ?", (seq,))
        if new := self._slice("texts", self._db.value("SELECT seq FROM search_progress")):
            self._db.connection.executemany("INSERT INTO search (rowid, text) VALUES (?, ?)", new)
            self._db.run("UPDATE search_progress SET seq = ?", (new[-1][0],))

    def rebuild(self) -> None:
        self._db.run("DELETE FROM search_outdated")
        self._db.run("INSERT INTO search (search) VALUES ('rebuild')")
        self._db.run("UPDATE search_progress SET seq = (SELECT coalesce(max(message), 0) FROM texts)")

    def _slice(self, table: str, after: int) -> list[tuple[int, str]]:
        rows: list[tuple[int, str]] = []
        room = _SLICE_CHARACTERS
        query = f"SELECT message, text FROM {table} WHERE message > ? ORDER BY message LIMIT {_SLICE_TEXTS}"
        with closing(self._db.run(query, (after,))) as found:
            while room > 0 and (row := found.fetchone()):
                rows.append(row)
                room -= len(row[1])
        return rows

    def query_for(self, typed: str) -> str:
        """Every typed word must begin a word of the message, and none is an operator."""
        self._db.run("CREATE VIRTUAL TABLE IF NOT EXISTS temp.words USING fts5vocab (main, search, instance)")
        words = typed.replace("\0", " ").replace('"', '""').split()
        words = [word for word in words if any(map(str.isalnum, word))] or words  # a lone "->" is in no index
        clauses = (
            (place < _MOST_COMPLETED_WORDS and self._completions(word)) or f'"{word}"*'
            for place, word in enumerate(words)
        )
        return " AND ".join(clauses) or '""'

    def _completions(self, start: str) -> str | None:
        """FTS5 reads every match of a prefix before it gives the first, but stops early for whole words."""
        if not (start.isascii() and start.isalnum()):  # only FTS5 knows how it splits and folds other text
            return None
        prefix = start.lower().encode()
        found: list[str] = []
        while (word := self._first_word_from(f"{found[-1]} " if found else prefix.decode())).startswith(prefix):
            if len(found) == _MOST_COMPLETIONS or not word.isascii():
                return None
            found.append(word.decode())
        return '("' + '" OR "'.join(found) + '")' if found else None

    def _first_word_from(self, lowest: str) -> bytes:
        """As bytes, because FTS5 may cut a very long word in the middle of a character."""
        return self._db.value("SELECT CAST(term AS BLOB) FROM words WHERE term >= ? LIMIT 1", lowest) or b""
