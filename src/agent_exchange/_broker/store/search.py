"""The full-text index, and turning what a person typed into a query for it."""

from .database import Database

_MOST_COMPLETIONS = 16
_MOST_COMPLETED_WORDS = 8


class Search:
    def __init__(self, database: Database) -> None:
        self._db = database
        database.run("CREATE VIRTUAL TABLE temp.words USING fts5vocab (main, search, instance)")

    def index_some(self, limit: int) -> bool:
        """Index up to `limit` new texts. False when there were none."""
        done = self._db.value("SELECT seq FROM search_progress")
        last = self._db.value(
            "SELECT max(message) FROM (SELECT message FROM texts WHERE message > ? ORDER BY message LIMIT ?)",
            done,
            limit,
        )
        if last is None:
            return False
        self._db.run(
            "INSERT INTO search (rowid, text) SELECT message, text FROM texts WHERE message > ? AND message <= ?",
            (done, last),
        )
        self._db.run("UPDATE search_progress SET seq = ?", (last,))
        return True

    def query_for(self, typed: str) -> str:
        """Every typed word must begin a word of the message, and none is an operator."""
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
