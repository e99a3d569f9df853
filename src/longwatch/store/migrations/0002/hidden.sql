-- Hidden checks lie apart from goals, evidence and events, which workers can read. `goals.hidden` names a row.
CREATE TABLE hidden_checks (
    id TEXT PRIMARY KEY,
    commands JSON NOT NULL
);

CREATE TABLE hidden_runs (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL,
    goal TEXT NOT NULL REFERENCES goals (id),
    guess BOOLEAN NOT NULL,
    gate TEXT,
    passed BOOLEAN NOT NULL,
    command TEXT NOT NULL,
    exit_code BIGINT,
    output TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL
);
CREATE INDEX hidden_runs_by_goal ON hidden_runs (goal, number);

ALTER TABLE goals ADD COLUMN hidden TEXT;
ALTER TABLE goals ADD COLUMN hide JSON NOT NULL DEFAULT '[]';
CREATE INDEX goals_hiding_files ON goals (number) WHERE ended IS NULL AND CAST(hide AS TEXT) <> '[]';
ALTER TABLE goals ADD COLUMN moves JSON NOT NULL DEFAULT '[]';
ALTER TABLE goals ADD COLUMN moved DOUBLE PRECISION;
CREATE INDEX goals_by_moved ON goals (moved) WHERE moved IS NOT NULL;
