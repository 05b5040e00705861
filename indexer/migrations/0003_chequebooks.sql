-- Chequebooks, and what a deployment of contract version 3 fixes. A cheque's claim needs no table: it
-- is a row of `events` with a payer. An older database mirrors an older contract, which has neither.

ALTER TABLE deployment ADD COLUMN close_delay_blocks BIGINT;
ALTER TABLE deployment ADD COLUMN asset BYTEA; -- all three set if it is priced in an ERC-20
ALTER TABLE deployment ADD COLUMN asset_symbol BYTEA;
ALTER TABLE deployment ADD COLUMN asset_decimals BIGINT;

CREATE TABLE chequebooks (
    id            BIGINT PRIMARY KEY,
    payer         BYTEA NOT NULL,
    session_key   BYTEA NOT NULL,
    balance       BYTEA NOT NULL, -- this and the bond stay as they were when they were refunded
    bond          BYTEA NOT NULL,
    claimed       BYTEA NOT NULL,
    forfeited     BYTEA NOT NULL,
    status        TEXT NOT NULL,
    opened_at     BIGINT NOT NULL,
    bounced_at    BIGINT,
    closing_at    BIGINT, -- both set once its payer has asked to close it
    closing_block BIGINT,
    closed_at     BIGINT
);
CREATE INDEX chequebooks_by_payer ON chequebooks (payer, id);
CREATE INDEX chequebooks_by_status ON chequebooks (status, id);

CREATE TABLE cheque_totals (
    chequebook BIGINT NOT NULL,
    tool_id    BYTEA NOT NULL,
    claimed    BYTEA NOT NULL,
    calls      BIGINT NOT NULL,
    deleted_at BIGINT, -- when the tool's side deleted it from contract state
    PRIMARY KEY (chequebook, tool_id)
);

-- It has its one row once a bond has been forfeited.
CREATE TABLE forfeits (
    id    BIGINT PRIMARY KEY CHECK (id = 1),
    total BYTEA NOT NULL
);
