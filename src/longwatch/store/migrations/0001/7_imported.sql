-- The primary key keeps a second import from adding a goal again.
CREATE TABLE imported_goals (
    source TEXT PRIMARY KEY,
    goal TEXT NOT NULL REFERENCES goals (id)
);
