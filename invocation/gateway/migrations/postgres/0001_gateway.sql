-- What all of a gateway's deployments share.

-- As `settings.json`. `version` rises with each change, and `moved_from` names the move that filled it.
CREATE TABLE settings (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    version BIGINT NOT NULL,
    settings TEXT,
    moved_from TEXT
);

INSERT INTO settings VALUES (1, 0);

-- Each tool's functions, as JSON, by their manifest's hash.
CREATE TABLE functions (
    hash TEXT PRIMARY KEY,
    functions TEXT NOT NULL
)
