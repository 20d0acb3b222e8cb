-- Format 4: a message's delivery, request, group and crossing each get a table. Its events move into its delivery.

CREATE TABLE new_messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    sender INTEGER NOT NULL REFERENCES agents,
    retry_key TEXT NOT NULL,
    thread TEXT NOT NULL,
    in_reply_to TEXT,
    sent_at REAL NOT NULL,
    chain INTEGER NOT NULL,
    rest INTEGER NOT NULL,
    outcome TEXT,
    is_late INTEGER NOT NULL,
    UNIQUE (sender, retry_key)
);
INSERT INTO new_messages SELECT seq, id, sender, retry_key, thread, in_reply_to, sent_at, chain, 0, NULL, 0 FROM messages;
-- No position is given twice, even one whose message retention has removed.
DELETE FROM sqlite_sequence WHERE name = 'new_messages';
INSERT INTO sqlite_sequence SELECT 'new_messages', seq FROM sqlite_sequence WHERE name = 'messages';

CREATE TABLE deliveries (
    seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    recipient INTEGER NOT NULL REFERENCES agents,
    urgent INTEGER NOT NULL,
    status TEXT NOT NULL,
    waiting_since REAL NOT NULL,
    timeline TEXT NOT NULL DEFAULT '',
    steps INTEGER NOT NULL,
    expires_at REAL,
    due_at REAL,
    finished_at REAL,
    depth INTEGER NOT NULL,
    hold TEXT,
    stalled INTEGER NOT NULL,
    wake_cancelled INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    conversation TEXT,
    fetch_key TEXT,
    last_turn TEXT,
    forwarded_from INTEGER REFERENCES agents,
    sender_level TEXT,
    has_own_ttl INTEGER NOT NULL
);
INSERT INTO deliveries
SELECT seq, recipient, urgent, status, waiting_since,
    coalesce((
        SELECT group_concat(printf('%s %d %.6f', event, attempt, at) || char(10), '')
        FROM (SELECT * FROM events WHERE message = seq ORDER BY step)
    ), ''),
    steps, expires_at, due_at, finished_at, depth, hold, stalled, wake_cancelled, attempt, epoch, conversation,
    fetch_key, last_turn, forwarded_from, NULL, 0
FROM messages;

CREATE TABLE requests (
    seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    -- The message's two ends again, for the indexes of open requests.
    asker INTEGER NOT NULL REFERENCES agents,
    answerer INTEGER NOT NULL REFERENCES agents,
    standing TEXT NOT NULL,
    awaited INTEGER NOT NULL,
    setback TEXT,
    stage TEXT NOT NULL DEFAULT 'silent',
    stage_since REAL NOT NULL,
    promises INTEGER NOT NULL,
    answer TEXT,
    gathered INTEGER NOT NULL,
    carrier TEXT,
    ended_at REAL
);
INSERT INTO requests
SELECT seq, sender, recipient,
    coalesce(request, (
        SELECT 'answered' FROM messages reply
        WHERE reply.thread = asked.thread AND reply.in_reply_to = asked.id AND reply.sender = asked.recipient
    ), 'failed'),
    awaited, setback, CASE WHEN reminded THEN 'reminded' ELSE 'silent' END, 0, 0, NULL, gather,
    (SELECT id FROM messages WHERE asked.gather AND first_copy = asked.first_copy AND sender = 2),
    CASE WHEN request IS NOT 'open' THEN coalesce(finished_at, waiting_since) END
FROM messages asked WHERE request IS NOT NULL OR awaited;

CREATE TABLE copies (
    seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    first_copy TEXT NOT NULL
);
-- A carrier, which is from AX, is a group by itself.
INSERT INTO copies SELECT seq, CASE sender WHEN 2 THEN id ELSE first_copy END FROM messages WHERE first_copy IS NOT NULL;

CREATE TABLE crossings (
    seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    round INTEGER NOT NULL,
    also_to TEXT,
    rejection TEXT
);
INSERT INTO crossings SELECT seq, round, also_to, rejection FROM messages
WHERE EXISTS (SELECT 1 FROM agents WHERE agents.id IN (sender, recipient, forwarded_from) AND machine <> '');

-- What follows the start of a large input. It is not searched.
CREATE TABLE rests (seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE, text TEXT NOT NULL);

DROP TABLE events;
DROP TABLE messages;
ALTER TABLE new_messages RENAME TO messages;

CREATE INDEX messages_by_sender ON messages (sender);
CREATE INDEX messages_by_thread ON messages (thread);
CREATE INDEX messages_by_time ON messages (sent_at);
CREATE INDEX deliveries_by_recipient ON deliveries (recipient);
CREATE INDEX deliveries_by_status ON deliveries (status);
CREATE INDEX deliveries_unfinished ON deliveries (recipient, status) WHERE finished_at IS NULL;
CREATE INDEX deliveries_urgent ON deliveries (recipient, status) WHERE urgent AND finished_at IS NULL;
CREATE INDEX deliveries_fetched ON deliveries (recipient, fetch_key) WHERE status = 'fetched';
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_finished ON deliveries (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX requests_open ON requests (seq) WHERE standing = 'open';
CREATE INDEX requests_owed ON requests (answerer) WHERE standing = 'open';
CREATE INDEX requests_awaited ON requests (asker) WHERE standing = 'open';
CREATE INDEX requests_gathered ON requests (asker, standing) WHERE gathered AND carrier IS NULL;
CREATE INDEX requests_carried ON requests (carrier) WHERE carrier IS NOT NULL;
CREATE INDEX requests_ended ON requests (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX copies_by_first ON copies (first_copy);

-- Without `sees_turns`, which now follows from the kind.
CREATE TABLE new_agents (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL COLLATE NOCASE,
    team TEXT NOT NULL COLLATE NOCASE DEFAULT '',
    machine TEXT NOT NULL COLLATE NOCASE DEFAULT '',
    kind TEXT NOT NULL,
    harness TEXT NOT NULL,
    workspace TEXT NOT NULL DEFAULT '',
    conversation TEXT,
    policy TEXT NOT NULL DEFAULT 'accept',
    epoch INTEGER NOT NULL DEFAULT 0,
    forgotten INTEGER NOT NULL DEFAULT 0,
    role TEXT NOT NULL DEFAULT '',
    branch TEXT NOT NULL DEFAULT '',
    options TEXT NOT NULL DEFAULT '{}',
    working_folder TEXT NOT NULL DEFAULT '',
    offline_since REAL,
    moved_at REAL NOT NULL DEFAULT 0,
    needs_briefing INTEGER NOT NULL DEFAULT 0,
    failure TEXT,
    failure_detail TEXT NOT NULL DEFAULT '',
    retry_at REAL,
    retry_pause REAL NOT NULL DEFAULT 0,
    resets_at REAL,
    level TEXT,
    started_by INTEGER REFERENCES agents
);
INSERT INTO new_agents
SELECT id, name, team, machine, kind, harness, workspace, conversation, policy, epoch, forgotten, role, branch, options,
    working_folder, offline_since, moved_at, needs_briefing, failure, failure_detail, retry_at, retry_pause, NULL, NULL, NULL
FROM agents;
DROP TABLE agents;
ALTER TABLE new_agents RENAME TO agents;
CREATE UNIQUE INDEX agents_by_address ON agents (name, team, machine) WHERE NOT forgotten;

ALTER TABLE agents ADD COLUMN is_headless INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN thread TEXT NOT NULL DEFAULT '';
ALTER TABLE agents ADD COLUMN ends_with TEXT;
ALTER TABLE launches ADD COLUMN sleep TEXT;
ALTER TABLE launches ADD COLUMN is_tried INTEGER NOT NULL DEFAULT 0;
ALTER TABLE launches ADD COLUMN is_blank INTEGER NOT NULL DEFAULT 0;

CREATE TABLE consents (
    sender INTEGER NOT NULL REFERENCES agents,
    recipient INTEGER NOT NULL REFERENCES agents,
    lowest TEXT NOT NULL,
    highest TEXT NOT NULL,
    PRIMARY KEY (sender, recipient)
);
ALTER TABLE teams ADD COLUMN members TEXT NOT NULL DEFAULT '[]';

-- Processes of two versions do not talk. It is empty for a launch from before this format.
ALTER TABLE launches ADD COLUMN version TEXT NOT NULL DEFAULT '';

-- Tokens, for each turn and for each request. A turn has a row only once its harness has reported some.
ALTER TABLE launches ADD COLUMN meter TEXT NOT NULL DEFAULT 'null';
CREATE TABLE turns (
    agent INTEGER NOT NULL REFERENCES agents,
    at REAL NOT NULL,
    is_over INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    PRIMARY KEY (agent, at)
);
CREATE INDEX turns_by_time ON turns (at);
CREATE TABLE costs (
    seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL
);

-- Work on branches: what each member's checker has yet to do, and the facts that it has found for a message.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    agent INTEGER NOT NULL REFERENCES agents,
    request TEXT,
    reply TEXT,
    is_begun INTEGER NOT NULL,
    failure TEXT NOT NULL
);
CREATE TABLE facts (seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE, work TEXT NOT NULL);

-- What an event has left to be done to a message that had this recipient and status.
CREATE TABLE errands (
    errand TEXT NOT NULL,
    agent INTEGER NOT NULL REFERENCES agents,
    seq INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    status TEXT NOT NULL
);
