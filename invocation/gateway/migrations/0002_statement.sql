-- What a statement is made from. A `day` counts from 1970 in UTC, and day 0 stands for any time
-- before this migration.

-- Charged calls. They are counted for each price, since SQLite cannot add up amounts.
CREATE TABLE sales (
    day INTEGER NOT NULL,
    tool TEXT NOT NULL,
    price TEXT NOT NULL,
    direct INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    PRIMARY KEY (day, tool, price, direct)
) STRICT, WITHOUT ROWID;

-- Each total that the chain had paid out of a channel, with whether it was closed, and the first
-- day on which that was seen.
CREATE TABLE claims (
    channel INTEGER NOT NULL,
    total TEXT NOT NULL,
    closed INTEGER NOT NULL,
    day INTEGER NOT NULL,
    PRIMARY KEY (channel, total, closed)
) STRICT, WITHOUT ROWID;

INSERT INTO claims SELECT id, account ->> 'claimed', closed, 0 FROM channels;

-- Each tool's share of what a claim, a close or a heartbeat cost.
CREATE TABLE fees (
    day INTEGER NOT NULL,
    tool TEXT NOT NULL,
    amount TEXT NOT NULL
) STRICT
