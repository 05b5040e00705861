-- What each deposit owes each tool, for channels and chequebooks alike. `source` is as in `calls`.
-- `closed` is 0 while anything can be claimed, and then the day on which that ended, or 1 if that is
-- not known. A row is `stored` while the contract keeps the tool's total in a chequebook.
CREATE TABLE debts (
    source INTEGER NOT NULL,
    tool TEXT NOT NULL,
    closed INTEGER NOT NULL,
    stored INTEGER NOT NULL,
    debt TEXT NOT NULL,
    PRIMARY KEY (source, tool)
) STRICT, WITHOUT ROWID;

CREATE INDEX debts_closed ON debts (closed);
CREATE INDEX debts_stored ON debts (stored) WHERE stored;

INSERT INTO debts SELECT id, account ->> 'tool', closed, FALSE, json_set(
    account,
    '$.id', json_object('channel', id),
    '$.voucher', json(iif(account ->> 'voucher' IS NULL, 'null', json_object('voucher', account -> 'voucher')))
) FROM channels;

INSERT INTO debts SELECT (1 << 62) + chequebook, tool, closed, closed AND stored, json_set(
    account,
    '$.id', json_object('chequebook', chequebook),
    '$.voucher', json(iif(account ->> 'voucher' IS NULL, 'null', json_object('cheque', account -> 'voucher')))
) FROM cheques;

-- Each total that the chain had paid of a debt, with whether it was closed, and the first day on
-- which that was seen.
CREATE TABLE debt_claims (
    source INTEGER NOT NULL,
    tool TEXT NOT NULL,
    total TEXT NOT NULL,
    closed INTEGER NOT NULL,
    day INTEGER NOT NULL,
    PRIMARY KEY (source, tool, total, closed)
) STRICT, WITHOUT ROWID;

INSERT INTO debt_claims
SELECT channel, account ->> 'tool', total, claims.closed, day FROM claims JOIN channels ON id = channel
UNION ALL SELECT (1 << 62) + chequebook, tool, total, closed, day FROM cheque_claims;

-- Releases before the third stored reservations, which a crash left behind.
DELETE FROM calls WHERE charged_at IS NULL;

DROP INDEX calls_reserved;
DROP TABLE channels;
DROP TABLE cheques;
DROP TABLE claims;
DROP TABLE cheque_claims
