-- Format 2: kinds of agent, requests, several recipients, teams, and envelopes for other machines.
-- No step rewrites the history, and none needs more than SQLite 3.25.

CREATE TABLE new_agents (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL COLLATE NOCASE,
    team TEXT NOT NULL COLLATE NOCASE DEFAULT '',
    machine TEXT NOT NULL COLLATE NOCASE DEFAULT '',  -- empty for this one
    kind TEXT NOT NULL,
    harness TEXT NOT NULL,
    workspace TEXT NOT NULL DEFAULT '',
    conversation TEXT,
    policy TEXT NOT NULL DEFAULT 'accept',
    epoch INTEGER NOT NULL DEFAULT 0,
    forgotten INTEGER NOT NULL DEFAULT 0,
    role TEXT NOT NULL DEFAULT '',
    branch TEXT NOT NULL DEFAULT '',
    options TEXT NOT NULL DEFAULT '{}',  -- the harness's own arguments that a resume repeats, as JSON
    working_folder TEXT NOT NULL DEFAULT '',  -- where the harness says that it works, if not in its workspace
    offline_since REAL,
    moved_at REAL NOT NULL DEFAULT 0,  -- when its name last went to another project
    sees_turns INTEGER NOT NULL DEFAULT 0,
    needs_briefing INTEGER NOT NULL DEFAULT 0,
    -- Why its last turn failed, and when its mail is tried again.
    failure TEXT,
    failure_detail TEXT NOT NULL DEFAULT '',
    retry_at REAL,
    retry_pause REAL NOT NULL DEFAULT 0
);
INSERT INTO new_agents (id, name, kind, harness, workspace, conversation, policy, epoch, forgotten)
SELECT id, name,
    CASE
        WHEN id = 1 THEN 'person'
        WHEN id = 2 THEN 'ax'
        WHEN harness = 'script' THEN 'script'
        WHEN harness <> 'attach' THEN 'harness'
        WHEN pulls THEN 'puller'
        ELSE 'channel'
    END,
    harness, workspace, conversation, policy, epoch, forgotten
FROM agents;
DROP TABLE agents;
ALTER TABLE new_agents RENAME TO agents;
CREATE UNIQUE INDEX agents_by_address ON agents (name, team, machine) WHERE NOT forgotten;

ALTER TABLE launches ADD COLUMN milestone INTEGER NOT NULL DEFAULT 0;  -- the number of the last that was applied
ALTER TABLE reservations RENAME COLUMN note TO remark;

ALTER TABLE messages RENAME COLUMN cancelled TO wake_cancelled;
ALTER TABLE messages ADD COLUMN urgent INTEGER NOT NULL DEFAULT 0;
-- Open, answered, cancelled or failed. NULL for mail that expects no reply.
ALTER TABLE messages ADD COLUMN request TEXT;
ALTER TABLE messages ADD COLUMN setback TEXT;
ALTER TABLE messages ADD COLUMN reminded INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN last_turn TEXT;
ALTER TABLE messages ADD COLUMN chain INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN forwarded_from INTEGER REFERENCES agents;
-- A send to several stores one message for each. All name the first, which alone has the retry key.
ALTER TABLE messages ADD COLUMN first_copy TEXT;
ALTER TABLE messages ADD COLUMN gather INTEGER NOT NULL DEFAULT 0;
UPDATE messages INDEXED BY messages_unfinished SET request = 'open' WHERE finished_at IS NULL AND awaited;
CREATE INDEX messages_urgent ON messages (recipient, status) WHERE urgent AND finished_at IS NULL;
CREATE INDEX messages_fetched ON messages (recipient, fetch_key) WHERE status = 'fetched';
CREATE INDEX messages_copies ON messages (first_copy) WHERE first_copy IS NOT NULL;
CREATE INDEX requests_owed ON messages (recipient) WHERE request = 'open';
CREATE INDEX requests_awaited ON messages (sender) WHERE request = 'open';

-- The indexer alone touches the search index, so that damage to it stops no mail. This is what it has to take out.
CREATE TABLE search_outdated (message INTEGER PRIMARY KEY, text TEXT NOT NULL);
DROP TRIGGER text_deleted;
DROP TRIGGER text_changed;
CREATE TRIGGER text_deleted AFTER DELETE ON texts WHEN old.message <= (SELECT seq FROM search_progress) BEGIN
    INSERT INTO search_outdated SELECT old.message, old.text
    WHERE NOT EXISTS (SELECT 1 FROM search_outdated WHERE message = old.message);
END;
CREATE TRIGGER text_changed AFTER UPDATE ON texts WHEN old.message <= (SELECT seq FROM search_progress) BEGIN
    INSERT INTO search_outdated SELECT old.message, old.text
    WHERE NOT EXISTS (SELECT 1 FROM search_outdated WHERE message = old.message);
END;

CREATE TABLE teams (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    file TEXT NOT NULL,  -- its ax.toml
    approved TEXT NOT NULL  -- a digest of what the person last agreed to run
);

-- By this, another machine can tell that a name it knows now leads to a different mailbox.
CREATE TABLE identity (id INTEGER PRIMARY KEY CHECK (id = 1), mailbox TEXT NOT NULL);
INSERT INTO identity VALUES (1, lower(hex(randomblob(16))));

CREATE TABLE machines (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    mailbox TEXT,  -- its identity, once it has said
    carrier TEXT NOT NULL,  -- how it is reached and what it calls us, as JSON. Never a credential
    shared TEXT,  -- the addresses that it may reach, as JSON. NULL for all
    policy TEXT NOT NULL DEFAULT 'accept',
    exported INTEGER NOT NULL DEFAULT 0,  -- the number of our last envelope for it
    imported INTEGER NOT NULL DEFAULT 0  -- the number of its last envelope that we have committed
);

-- Kept, and repeated in order, until the far broker says that it has committed them.
CREATE TABLE envelopes (
    machine TEXT NOT NULL COLLATE NOCASE REFERENCES machines ON DELETE CASCADE,
    number INTEGER NOT NULL,
    message TEXT,  -- the id that it concerns
    body TEXT NOT NULL,
    created_at REAL NOT NULL,
    PRIMARY KEY (machine, number)
);
