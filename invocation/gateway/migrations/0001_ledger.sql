-- Amounts are decimal text, since they do not fit an INTEGER.

-- A direct payment counts only if its event comes after `since`: an earlier one may have been
-- spent in another ledger.
CREATE TABLE tools (
    id TEXT PRIMARY KEY,
    since INTEGER NOT NULL
) STRICT;

-- Direct payments that have been presented, so that they stay good when the node prunes them.
CREATE TABLE payments (
    sequence INTEGER PRIMARY KEY,
    payment TEXT NOT NULL
) STRICT;

CREATE TABLE channels (
    id INTEGER PRIMARY KEY,
    closed INTEGER NOT NULL,
    account TEXT NOT NULL
) STRICT;

-- One row for each payment that is reserved, or (once it has `charged_at`) spent. `source` is a
-- channel's id, or minus a direct payment's sequence number.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    memo BLOB NOT NULL,
    request BLOB NOT NULL,
    charged_at INTEGER,
    answer TEXT,
    UNIQUE (source, memo)
) STRICT;

CREATE INDEX calls_answered ON calls (charged_at) WHERE answer IS NOT NULL;
CREATE INDEX calls_reserved ON calls (id) WHERE charged_at IS NULL;
