-- Shortfalls, ratings, and each tool's earnings by day. An older database holds no event of contract
-- version 4, and the writer fills the rest from its log when it starts.

ALTER TABLE deployment ADD COLUMN contract_version BIGINT;

CREATE INDEX payments_by_time ON events (occurred_at, sequence) WHERE payer IS NOT NULL;

-- What a bounced cheque still owes its tool. The row goes when that is paid.
CREATE TABLE shortfalls (
    chequebook BIGINT NOT NULL,
    tool_id    BYTEA NOT NULL,
    amount     BYTEA NOT NULL,
    revision   BIGINT NOT NULL,
    calls      BIGINT NOT NULL,
    memo       BYTEA NOT NULL,
    PRIMARY KEY (chequebook, tool_id)
);

-- Sums by tool and UTC day, and by the owner and the wallet that the tool had at each payment.
CREATE TABLE tool_days (
    tool           BIGINT NOT NULL,
    day            BIGINT NOT NULL,
    owner          BYTEA NOT NULL,
    wallet         BYTEA NOT NULL,
    payments       BIGINT NOT NULL,
    creator_share  BYTEA NOT NULL,
    treasury_share BYTEA NOT NULL,
    PRIMARY KEY (tool, day, owner, wallet)
);
CREATE INDEX tool_days_by_day ON tool_days (day);
CREATE INDEX tool_days_by_owner ON tool_days (owner, day);
CREATE INDEX tool_days_by_wallet ON tool_days (wallet, day);

DROP TABLE payer_days;
DROP TABLE returning_payers;

-- What one account has paid one tool, and its latest rating of that tool. Either may come first.
CREATE TABLE purchases (
    tool          BIGINT NOT NULL,
    payer         BYTEA NOT NULL,
    payments      BIGINT NOT NULL,
    calls         BIGINT NOT NULL,
    volume        BYTEA NOT NULL,
    first_paid_at BIGINT,
    last_paid_at  BIGINT,
    stars         BIGINT,
    rated_at      BIGINT,
    PRIMARY KEY (tool, payer)
);
CREATE INDEX purchases_by_payer ON purchases (payer);

-- Sums over a tool's purchases. A tool has no row until a payer has returned or rated it.
CREATE TABLE reputations (
    tool             BIGINT PRIMARY KEY,
    returning_payers BIGINT NOT NULL, -- those who have paid on a second UTC day
    raters           BIGINT NOT NULL, -- those who have both paid and rated
    rated_volume     BYTEA NOT NULL,  -- what they have paid
    star_volume      BYTEA NOT NULL   -- the same, with each one's money multiplied by its stars
);
