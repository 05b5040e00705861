-- One schema for SQLite and PostgreSQL. A released migration is never edited: add another.
--
-- Amounts are big-endian bytes (16, or 32 for totals), which are exact and sort as numbers.
-- A stranger's text is UTF-8 bytes, so that neither a NUL nor the server's encoding can refuse it.
-- Times are Unix seconds on the chain's clock. `tool` is always a position in `tools`.

-- Raised by each writer that takes the lock, and checked by each of its transactions.
CREATE TABLE writer (epoch BIGINT NOT NULL);
INSERT INTO writer (epoch) VALUES (0);

CREATE TABLE deployment (
    id              BIGINT PRIMARY KEY CHECK (id = 1),
    genesis         BYTEA NOT NULL,
    contract        BYTEA NOT NULL,
    liveness_ttl    BIGINT NOT NULL,
    close_delay     BIGINT NOT NULL,
    token_symbol    BYTEA NOT NULL,
    native_decimals BIGINT NOT NULL
);

-- The cursor, and the contract's totals at the cursor.
CREATE TABLE progress (
    id                  BIGINT PRIMARY KEY CHECK (id = 1),
    block               BIGINT NOT NULL,
    block_hash          BYTEA NOT NULL,
    chain_time          BIGINT NOT NULL,
    finalized_block     BIGINT NOT NULL,
    node_seen_at        BIGINT NOT NULL, -- on the writer's clock
    sequence            BIGINT NOT NULL,
    event_block         BIGINT NOT NULL,
    treasury            BYTEA,
    treasury_offered_to BYTEA,
    tools               BIGINT NOT NULL,
    payments            BIGINT NOT NULL,
    volume              BYTEA NOT NULL,
    commission          BYTEA NOT NULL,
    credits             BYTEA NOT NULL
);

-- The whole log. Every table below is a function of it, so a migration can rebuild any of them
-- without a node. The rows with a payer are the payments.
CREATE TABLE events (
    sequence         BIGINT PRIMARY KEY,
    block            BIGINT NOT NULL,
    occurred_at      BIGINT NOT NULL,
    kind             TEXT NOT NULL,
    tool             BIGINT,
    payer            BYTEA,
    transaction_hash BYTEA,
    data             BYTEA NOT NULL -- the event in SCALE
);
CREATE INDEX payments_in_order ON events (sequence) WHERE payer IS NOT NULL;
CREATE INDEX payments_by_tool ON events (tool, sequence) WHERE payer IS NOT NULL;
CREATE INDEX payments_by_payer ON events (payer, sequence) WHERE payer IS NOT NULL;
CREATE INDEX payments_by_transaction ON events (transaction_hash, sequence)
    WHERE transaction_hash IS NOT NULL;

CREATE TABLE tools (
    position         BIGINT PRIMARY KEY, -- in order of registration, from 0
    id               BYTEA NOT NULL UNIQUE,
    owner            BYTEA NOT NULL,
    offered_to       BYTEA,
    operator         BYTEA,
    wallet           BYTEA,
    price            BYTEA NOT NULL,
    revision         BIGINT NOT NULL,
    status           TEXT NOT NULL, -- as last recorded: silence also depends on chain_time
    created_at       BIGINT NOT NULL,
    last_seen_at     BIGINT NOT NULL,
    updated_at       BIGINT NOT NULL,
    invocation_count BIGINT NOT NULL,
    volume           BYTEA NOT NULL,
    payments         BIGINT NOT NULL,
    payers           BIGINT NOT NULL,
    listing          BIGINT NOT NULL, -- the sequence of its last change of text
    changed          BIGINT NOT NULL  -- the sequence of its last change of any kind
);
CREATE INDEX tools_by_change ON tools (changed, position);

-- The verdict on each event that carries a name, a definition and a manifest.
CREATE TABLE listings (
    sequence       BIGINT PRIMARY KEY,
    tool           BIGINT NOT NULL,
    invalid_reason BYTEA,
    functions      BYTEA, -- a hash in `functions`
    function_count BIGINT NOT NULL,
    function_bytes BIGINT NOT NULL,
    server_name    TEXT, -- both set if the MCP Registry API can show it
    server_version TEXT
);
CREATE INDEX invalid_listings ON listings (tool) WHERE invalid_reason IS NOT NULL;

CREATE TABLE functions (
    hash    BYTEA PRIMARY KEY,
    content BYTEA NOT NULL -- the RFC 8785 JSON that was hashed
);

CREATE TABLE revisions (
    tool     BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    block    BIGINT NOT NULL,
    made_at  BIGINT NOT NULL,
    owner    BYTEA NOT NULL,
    wallet   BYTEA,
    price    BYTEA NOT NULL,
    listing  BIGINT NOT NULL,
    PRIMARY KEY (tool, revision)
);

CREATE TABLE payers (
    tool  BIGINT NOT NULL,
    payer BYTEA NOT NULL,
    PRIMARY KEY (tool, payer)
);

-- Sums by creator wallet and UTC day since 1970. Day -1 is all time, and the zero address, which
-- can never be a wallet, is all creators.
CREATE TABLE earnings (
    wallet         BYTEA NOT NULL,
    day            BIGINT NOT NULL,
    payments       BIGINT NOT NULL,
    creator_share  BYTEA NOT NULL,
    treasury_share BYTEA NOT NULL,
    PRIMARY KEY (wallet, day)
);
CREATE INDEX earnings_by_size ON earnings (creator_share, wallet) WHERE day = -1;

CREATE TABLE credits (
    recipient BYTEA PRIMARY KEY,
    amount    BYTEA NOT NULL
);
