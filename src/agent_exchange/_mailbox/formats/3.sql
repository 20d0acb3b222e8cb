-- Format 3: links to other machines. In format 2, nothing ever wrote to the tables that are replaced here.

DROP TABLE envelopes;
DROP TABLE machines;

CREATE TABLE machines (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    route TEXT NOT NULL,
    dialling TEXT NOT NULL,  -- what a gateway needs in order to reach it, as JSON. Never a credential
    mailbox TEXT,  -- its identity, once it has said
    shared TEXT,  -- the addresses that it may reach, as JSON. NULL for all
    policy TEXT NOT NULL,
    -- Numbers of envelopes: our last for it, the last that may have left, the last that it has committed,
    -- and the last of its own that we have committed.
    exported INTEGER NOT NULL,
    sent INTEGER NOT NULL,
    confirmed INTEGER NOT NULL,
    imported INTEGER NOT NULL
);

-- Kept, and repeated in order, until the far broker says that it has committed them.
CREATE TABLE envelopes (
    machine TEXT NOT NULL COLLATE NOCASE REFERENCES machines ON DELETE CASCADE,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    mail TEXT,  -- the id of the message that it carries, or carries a part of
    created_at REAL NOT NULL,
    is_restored INTEGER NOT NULL,  -- it comes from a backup
    body TEXT NOT NULL,
    PRIMARY KEY (machine, number)
);
CREATE INDEX envelopes_by_mail ON envelopes (mail) WHERE mail IS NOT NULL;

-- What has arrived so far of a body that is too large for one packet.
CREATE TABLE parts (
    machine TEXT NOT NULL COLLATE NOCASE REFERENCES machines ON DELETE CASCADE,
    position INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (machine, position)
);

-- The agents that a machine shared when it was last heard from, as JSON, without their states.
CREATE TABLE rosters (
    machine TEXT PRIMARY KEY COLLATE NOCASE REFERENCES machines ON DELETE CASCADE,
    roster TEXT NOT NULL
);

ALTER TABLE messages ADD COLUMN round INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN also_to TEXT;
ALTER TABLE messages ADD COLUMN rejection TEXT;

-- It is chosen at the first link, so that machines which are made from one image still differ.
DELETE FROM identity;
ALTER TABLE identity ADD COLUMN restored_at REAL NOT NULL DEFAULT 0;  -- when it last came back from a backup
