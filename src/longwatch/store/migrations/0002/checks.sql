ALTER TABLE goals ADD COLUMN always JSON NOT NULL DEFAULT '[]';

-- Format 1 ran a todo's checks at its finish only, so that is what those that it stored were written for.
ALTER TABLE todos ADD COLUMN check_once JSON NOT NULL DEFAULT '[]';
UPDATE todos SET check_once = checks WHERE CAST(checks AS TEXT) <> '[]';
ALTER TABLE todos ADD COLUMN mending BOOLEAN NOT NULL DEFAULT FALSE;

-- One row for each distinct command that a goal's finished todos are held to. `holders` counts those todos.
CREATE TABLE standing_checks (
    goal TEXT NOT NULL REFERENCES goals (id),
    digest TEXT NOT NULL,
    holders BIGINT NOT NULL,
    number BIGINT NOT NULL,
    todo TEXT NOT NULL,
    command TEXT NOT NULL,
    PRIMARY KEY (goal, digest)
);
CREATE INDEX standing_checks_in_order ON standing_checks (goal, number);

-- How a check did on the files without its goal's work.
CREATE TABLE baselines (
    goal TEXT NOT NULL REFERENCES goals (id),
    digest TEXT NOT NULL,
    passed BOOLEAN NOT NULL,
    counts JSON NOT NULL,
    PRIMARY KEY (goal, digest)
);

ALTER TABLE evidence ADD COLUMN survey BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE evidence ADD COLUMN flaky BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX failed_evidence ON evidence (goal) WHERE NOT passed;
CREATE INDEX evidence_of_check ON evidence (goal, snapshot, substr(command, 1, 100), number);
