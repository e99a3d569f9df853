CREATE TABLE counters (
    prefix TEXT PRIMARY KEY,
    last BIGINT NOT NULL
);

CREATE TABLE events (
    id BIGINT PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL,
    goal TEXT,
    todo TEXT,
    conversation TEXT,
    turn TEXT,
    data JSON NOT NULL
);
CREATE INDEX events_of_goal ON events (goal, id) WHERE goal IS NOT NULL;
CREATE INDEX events_of_todo ON events (todo, id) WHERE todo IS NOT NULL;
CREATE INDEX events_of_conversation ON events (conversation, id) WHERE conversation IS NOT NULL;
CREATE INDEX events_of_turn ON events (turn, id) WHERE turn IS NOT NULL;

CREATE TABLE replays (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    result TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL
);
