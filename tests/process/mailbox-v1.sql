-- A mailbox of format 1. Every later release must open it. Never edit this file.
PRAGMA user_version = 1;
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
DELETE FROM agents;
INSERT INTO agents VALUES (1, 'user', 'user', '', NULL, 'accept', 1, 0, 0);
INSERT INTO agents VALUES (2, 'ax', 'ax', '', NULL, 'accept', 1, 0, 0);
INSERT INTO agents VALUES (3, 'api', 'claude', '/project', 'first', 'accept', 0, 1, 0);
INSERT INTO agents VALUES (4, 'web', 'attach', '/project', 'attach', 'accept', 0, 1, 0);
INSERT INTO agents VALUES (5, 'tester', 'grok', '/project', NULL, 'hold', 0, 0, 0);
INSERT INTO reservations VALUES (5, '0123456789abcdef', '0d6c3db25dc2', 1, '["grok", "/project", []]', 'failed', 1798000000.0, '', 'The pane is gone.');
INSERT INTO budgets VALUES ('0d6c3db25dc2', 1);
INSERT INTO messages VALUES (1, 'msg_1a2a126bc009f27f2775a', 3, 4, 'key-0', 'msg_1a2a126bc009f27f2775a', NULL, 1798000000.0, 'acknowledged', 1798000000.0, 11798000000.0, NULL, 1798000000.0, 0, NULL, 0, 0, 0, 1, 1, 'attach', 'key-1', 5);
INSERT INTO messages VALUES (2, 'msg_1a2a126bc008fcfc79229', 4, 3, 'key-2', 'msg_1a2a126bc009f27f2775a', 'msg_1a2a126bc009f27f2775a', 1798000000.0, 'accepted', 1798000000.0, 11798000000.0, 1798001800.0, NULL, 1, NULL, 0, 0, 0, 1, 1, 'first', NULL, 3);
INSERT INTO messages VALUES (3, 'msg_1a2a126bc0068a919422f', 1, 5, 'key-3', 'msg_1a2a126bc0068a919422f', NULL, 1798000000.0, 'abandoned', 1798000000.0, 11798000000.0, NULL, 1798000000.0, 0, NULL, 0, 0, 0, 0, 0, NULL, NULL, 2);
INSERT INTO messages VALUES (4, 'msg_1a2a126bc00c7690b0a87', 2, 1, 'msg_1a2a126bc00c7690b0a87', 'msg_1a2a126bc00c7690b0a87', NULL, 1798000000.0, 'queued', 1798000000.0, NULL, NULL, NULL, 0, NULL, 0, 0, 0, 0, 0, NULL, NULL, 1);
INSERT INTO messages VALUES (5, 'msg_1a2a126bfe83ed495714a', 3, 4, 'key-4', 'msg_1a2a126bfe83ed495714a', NULL, 1798000001.0, 'uncertain', 1798000001.0, 11798000001.0, 1798000031.0, NULL, 0, NULL, 0, 0, 0, 1, 1, 'attach', NULL, 3);
INSERT INTO messages VALUES (6, 'msg_1a2a126bfe8bd1d9f26c2', 1, 4, 'kept', 'msg_1a2a126bfe8bd1d9f26c2', NULL, 1798000001.0, 'queued', 1798000001.0, 11798000001.0, 1798001801.0, NULL, 0, NULL, 0, 0, 0, 0, 0, NULL, NULL, 1);
INSERT INTO texts VALUES (1, 'Review the café''s locking 🦊');
INSERT INTO texts VALUES (2, 'Line one' || char(13, 10) || 'line ''two''');
INSERT INTO texts VALUES (3, 'Withdrawn');
INSERT INTO texts VALUES (4, 'Your message msg_1a2a126bc0068a919422f to tester is abandoned: the person withdrew it.');
INSERT INTO texts VALUES (5, 'May have been taken');
INSERT INTO texts VALUES (6, 'Still waiting');
INSERT INTO events VALUES (1, 1, 0, 'queued', 1798000000.0);
INSERT INTO events VALUES (1, 2, 1, 'offered', 1798000000.0);
INSERT INTO events VALUES (1, 3, 1, 'accepted', 1798000000.0);
INSERT INTO events VALUES (1, 4, 1, 'fetched', 1798000000.0);
INSERT INTO events VALUES (1, 5, 1, 'acknowledged', 1798000000.0);
INSERT INTO events VALUES (2, 1, 0, 'queued', 1798000000.0);
INSERT INTO events VALUES (2, 2, 1, 'offered', 1798000000.0);
INSERT INTO events VALUES (2, 3, 1, 'accepted', 1798000000.0);
INSERT INTO events VALUES (3, 1, 0, 'queued', 1798000000.0);
INSERT INTO events VALUES (3, 2, 0, 'abandoned', 1798000000.0);
INSERT INTO events VALUES (4, 1, 0, 'queued', 1798000000.0);
INSERT INTO events VALUES (5, 1, 0, 'queued', 1798000001.0);
INSERT INTO events VALUES (5, 2, 1, 'offered', 1798000001.0);
INSERT INTO events VALUES (5, 3, 1, 'uncertain', 1798000001.0);
INSERT INTO events VALUES (6, 1, 0, 'queued', 1798000001.0);
INSERT INTO search (rowid, text) SELECT message, text FROM texts WHERE message <= 4;
UPDATE search_progress SET seq = 4;
