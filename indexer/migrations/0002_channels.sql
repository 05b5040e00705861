-- Payment channels. A claim needs no table: it is a row of `events` with a payer, as any payment is.
-- An older database holds no channel event, since an older writer stops at one.

CREATE TABLE channels (
    id            BIGINT PRIMARY KEY,
    tool_id       BYTEA NOT NULL,
    payer         BYTEA NOT NULL,
    session_key   BYTEA NOT NULL,
    deposit       BYTEA NOT NULL,
    claimed       BYTEA NOT NULL,
    calls         BIGINT NOT NULL,
    status        TEXT NOT NULL,
    opened_at     BIGINT NOT NULL,
    closing_at    BIGINT, -- both set once its payer has asked to close it
    closing_block BIGINT,
    closed_at     BIGINT,
    removed_at    BIGINT  -- when its payer deleted it from contract state
);
CREATE INDEX channels_by_tool ON channels (tool_id, id);
CREATE INDEX channels_by_payer ON channels (payer, id);
CREATE INDEX channels_by_status ON channels (status, id);
