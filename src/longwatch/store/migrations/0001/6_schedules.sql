CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    due DOUBLE PRECISION NOT NULL,
    probed BOOLEAN NOT NULL,
    machine TEXT,
    workspace TEXT,
    runner TEXT,
    goal TEXT,
    created DOUBLE PRECISION NOT NULL,
    spec JSON NOT NULL
);
CREATE INDEX schedules_by_due ON schedules (due);

CREATE TABLE firings (
    schedule TEXT NOT NULL REFERENCES schedules (id),
    number BIGINT NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    result TEXT NOT NULL,
    goal TEXT,
    detail TEXT NOT NULL,
    PRIMARY KEY (schedule, number)
);
