-- Format 1: names, launches, mail and its search index.

CREATE TABLE agents (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL COLLATE NOCASE,
    harness TEXT NOT NULL,
    workspace TEXT NOT NULL DEFAULT '',
    conversation TEXT,
    policy TEXT NOT NULL DEFAULT 'accept',
    pulls INTEGER NOT NULL DEFAULT 1,
    epoch INTEGER NOT NULL DEFAULT 0,
    forgotten INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX agents_by_name ON agents (name) WHERE NOT forgotten;
INSERT INTO agents (id, name, harness) VALUES (1, 'user', 'user'), (2, 'ax', 'ax');

CREATE TABLE launches (
    agent INTEGER PRIMARY KEY REFERENCES agents,
    id TEXT NOT NULL,
    token_hash TEXT NOT NULL UNIQUE,
    pid INTEGER NOT NULL,
    process_started TEXT NOT NULL,
    workspace TEXT NOT NULL,
    waker TEXT,
    remedy TEXT NOT NULL,
    started_at REAL NOT NULL,
    root TEXT NOT NULL,
    depth INTEGER NOT NULL,
    showing TEXT
);

CREATE TABLE reservations (
    agent INTEGER PRIMARY KEY REFERENCES agents,
    id TEXT NOT NULL UNIQUE,
    root TEXT NOT NULL,
    depth INTEGER NOT NULL,
    request TEXT NOT NULL,
    phase TEXT NOT NULL,
    reserved_at REAL NOT NULL,
    pane TEXT NOT NULL,
    note TEXT NOT NULL
);
-- Apart from `reservations`, so that forgetting a name gives no launch back.
CREATE TABLE budgets (root TEXT PRIMARY KEY, spent INTEGER NOT NULL);

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    sender INTEGER NOT NULL REFERENCES agents,
    recipient INTEGER NOT NULL REFERENCES agents,
    retry_key TEXT NOT NULL,
    thread TEXT NOT NULL,
    in_reply_to TEXT,
    sent_at REAL NOT NULL,
    status TEXT NOT NULL,
    waiting_since REAL NOT NULL,
    expires_at REAL,
    due_at REAL,
    finished_at REAL,
    depth INTEGER NOT NULL,
    hold TEXT,
    awaited INTEGER NOT NULL,
    stalled INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    conversation TEXT,
    fetch_key TEXT,
    steps INTEGER NOT NULL,
    UNIQUE (sender, retry_key)
);
CREATE INDEX messages_unfinished ON messages (recipient, status) WHERE finished_at IS NULL;
CREATE INDEX messages_due ON messages (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX messages_finished ON messages (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX messages_by_sender ON messages (sender);
CREATE INDEX messages_by_recipient ON messages (recipient);
CREATE INDEX messages_by_thread ON messages (thread);
CREATE INDEX messages_by_status ON messages (status);
CREATE INDEX messages_by_time ON messages (sent_at);

-- Apart from `messages`, so that a change of status does not rewrite the text.
CREATE TABLE texts (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    text TEXT NOT NULL
);

CREATE TABLE events (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    step INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    event TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (message, step)
) WITHOUT ROWID;

-- Filled after the send's commit, up to `search_progress.seq`.
CREATE VIRTUAL TABLE search USING fts5 (text, content = texts, content_rowid = message);
CREATE TABLE search_progress (seq INTEGER NOT NULL);
INSERT INTO search_progress VALUES (0);
CREATE TRIGGER text_deleted AFTER DELETE ON texts WHEN old.message <= (SELECT seq FROM search_progress) BEGIN
    INSERT INTO search (search, rowid, text) VALUES ('delete', old.message, old.text);
END;
CREATE TRIGGER text_changed AFTER UPDATE ON texts WHEN old.message <= (SELECT seq FROM search_progress) BEGIN
    INSERT INTO search (search, rowid, text) VALUES ('delete', old.message, old.text);
    INSERT INTO search (rowid, text) VALUES (new.message, new.text);
END;
