-- The goals that the steward handed out. Where each return goes is in the goal's `origin`.
CREATE TABLE delegations (
    id TEXT PRIMARY KEY REFERENCES goals (id),
    turn TEXT NOT NULL,
    digest TEXT NOT NULL,
    UNIQUE (turn, digest)
);

-- `id` is the return's turn in the steward's conversation, and `event` the one that announced it.
CREATE TABLE returns (
    id TEXT PRIMARY KEY REFERENCES turns (id),
    goal TEXT NOT NULL REFERENCES goals (id),
    conversation TEXT NOT NULL,
    result TEXT NOT NULL,
    event BIGINT NOT NULL,
    carrier TEXT,
    heard BOOLEAN NOT NULL
);
CREATE INDEX returns_of_goal ON returns (goal, event);
CREATE INDEX unheard_returns ON returns (conversation, event) WHERE NOT heard;

-- The primary key leaves `/confirm` only one thing to mean.
CREATE TABLE proposals (
    id TEXT PRIMARY KEY REFERENCES conversations (id),
    turn TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    spec JSON NOT NULL
);
