-- Calls that outlast their requests. `source` and `memo` are as in `calls`, and null for a free job.
-- `holder` is the process that runs the job, and null while it waits for one. An ended job counts
-- against its payer's cap until `counts_until`.
CREATE TABLE jobs (
    id BLOB PRIMARY KEY,
    source INTEGER,
    memo BLOB,
    payer TEXT NOT NULL,
    running INTEGER NOT NULL,
    counts_until INTEGER NOT NULL,
    keep_until INTEGER NOT NULL,
    job TEXT NOT NULL,
    holder INTEGER,
    cancel INTEGER NOT NULL,
    added_at INTEGER NOT NULL
) STRICT;

CREATE INDEX jobs_payment ON jobs (source, memo);
CREATE UNIQUE INDEX jobs_running_payment ON jobs (source, memo) WHERE running = 1;
CREATE INDEX jobs_payer ON jobs (payer, running, counts_until);
CREATE INDEX jobs_holder ON jobs (holder, cancel) WHERE running = 1;
CREATE INDEX jobs_kept ON jobs (keep_until) WHERE running = 0;

-- What a fee was worth in the registry's currency when it was paid, if that is known.
ALTER TABLE fees ADD COLUMN worth TEXT
