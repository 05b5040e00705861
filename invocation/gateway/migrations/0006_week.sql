-- What was collected, lost and spent on small bounces in each hour of the last week, as JSON.
CREATE TABLE week (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    hours TEXT NOT NULL
) STRICT
