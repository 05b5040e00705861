-- What follows from the payments for each tool. The writer fills these from an older database's log
-- when it starts. Only the last two columns of `sales` cannot be had from there, and stay null.

CREATE TABLE sales (
    sequence        BIGINT PRIMARY KEY, -- of a payment in `events`
    wallet          BYTEA NOT NULL,
    ethereum_hash   BYTEA,
    transaction_fee BYTEA -- of a direct payment
);
CREATE INDEX sales_by_wallet ON sales (wallet, sequence);
CREATE INDEX sales_by_ethereum_hash ON sales (ethereum_hash) WHERE ethereum_hash IS NOT NULL;
CREATE INDEX sales_with_fees ON sales (sequence) WHERE transaction_fee IS NOT NULL;

-- The zero address, which can never be a wallet, is all the wallets that the tool has had.
CREATE TABLE tool_earnings (
    tool           BIGINT NOT NULL,
    wallet         BYTEA NOT NULL,
    payments       BIGINT NOT NULL,
    creator_share  BYTEA NOT NULL,
    treasury_share BYTEA NOT NULL,
    PRIMARY KEY (tool, wallet)
);
CREATE INDEX tool_earnings_by_size ON tool_earnings (wallet, creator_share, tool);

-- A payer has returned once it has paid a tool on a second UTC day.
CREATE TABLE payer_days (
    tool      BIGINT NOT NULL,
    payer     BYTEA NOT NULL,
    first_day BIGINT NOT NULL,
    last_day  BIGINT NOT NULL,
    PRIMARY KEY (tool, payer)
);

CREATE TABLE returning_payers (
    tool   BIGINT PRIMARY KEY,
    payers BIGINT NOT NULL
);
