-- The last block and event of the contract's log that the gateway has read. `home` identifies this
-- very file while no gateway on a copy of it can be serving, and is otherwise empty.
CREATE TABLE progress (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    block INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    home TEXT NOT NULL
) STRICT
