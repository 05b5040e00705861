-- What each chequebook was charged for each tool, as `channels` has it for channels. A row is closed
-- once nothing more can be claimed, and is `stored` while the contract keeps the tool's total.
-- In `calls`, a cheque's `source` is 2^62 plus its chequebook's id.
CREATE TABLE cheques (
    chequebook INTEGER NOT NULL,
    tool TEXT NOT NULL,
    closed INTEGER NOT NULL,
    stored INTEGER NOT NULL,
    account TEXT NOT NULL,
    PRIMARY KEY (chequebook, tool)
) STRICT, WITHOUT ROWID;

-- As `claims`, for those rows.
CREATE TABLE cheque_claims (
    chequebook INTEGER NOT NULL,
    tool TEXT NOT NULL,
    total TEXT NOT NULL,
    closed INTEGER NOT NULL,
    day INTEGER NOT NULL,
    PRIMARY KEY (chequebook, tool, total, closed)
) STRICT, WITHOUT ROWID;

-- The least debt that the gateway last found worth a claim, for statements to go by.
CREATE TABLE smallest_claim (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    amount TEXT NOT NULL
) STRICT
