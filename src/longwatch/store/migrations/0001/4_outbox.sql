-- The primary key makes one cause one item.
CREATE TABLE attention (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    goal TEXT,
    options JSON NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION,
    text TEXT NOT NULL
);
CREATE INDEX attention_of_goal ON attention (goal);
CREATE INDEX attention_by_age ON attention (created);

-- The places where the owner hears of things.
CREATE TABLE owner_routes (
    channel TEXT PRIMARY KEY,
    place TEXT NOT NULL
);

CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    key TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('owed', 'delivered', 'refused', 'withdrawn')),
    channel TEXT NOT NULL,
    place TEXT NOT NULL,
    request TEXT,
    attempts BIGINT NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    problem TEXT,
    created DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    content JSON NOT NULL
);
CREATE INDEX undelivered ON outbox (state, channel, number);
