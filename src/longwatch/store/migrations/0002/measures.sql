ALTER TABLE goals ADD COLUMN measure JSON;

-- One turn's try at a goal's measure, under that turn's id. `pending` while the files don't yet follow `outcome`.
CREATE TABLE tries (
    id TEXT PRIMARY KEY,
    goal TEXT NOT NULL REFERENCES goals (id),
    number BIGINT NOT NULL,
    todo TEXT NOT NULL,
    outcome TEXT NOT NULL,
    pending BOOLEAN NOT NULL,
    gain BOOLEAN NOT NULL,
    score DOUBLE PRECISION,
    against DOUBLE PRECISION,
    scores JSON NOT NULL,
    best_scores JSON NOT NULL,
    first TEXT,
    last TEXT,
    snapshot TEXT,
    outputs TEXT,
    created DOUBLE PRECISION NOT NULL,
    reason TEXT,
    summary TEXT NOT NULL,
    UNIQUE (goal, number)
);
CREATE INDEX tries_by_outcome ON tries (goal, outcome, number);
CREATE INDEX pending_tries ON tries (goal, number) WHERE pending;
