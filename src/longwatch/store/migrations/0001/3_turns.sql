CREATE TABLE runners (
    id TEXT PRIMARY KEY,
    machine TEXT NOT NULL,
    pid BIGINT NOT NULL,
    born DOUBLE PRECISION NOT NULL,
    serving BOOLEAN NOT NULL,
    hosts JSON NOT NULL,
    channels JSON NOT NULL,
    seen DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);

CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('chat', 'steward', 'goal')),
    title TEXT NOT NULL,
    door TEXT NOT NULL,
    goal TEXT REFERENCES goals (id),
    workspace TEXT,
    dir TEXT,
    path TEXT NOT NULL,
    machine TEXT,
    runner TEXT,
    worktree BOOLEAN NOT NULL,
    branch TEXT,
    agent JSON NOT NULL,
    access JSON NOT NULL,
    session JSON,
    pool TEXT,
    created DOUBLE PRECISION NOT NULL,
    updated DOUBLE PRECISION NOT NULL
);
CREATE INDEX chats_by_use ON conversations (updated) WHERE goal IS NULL;
CREATE INDEX held_conversations ON conversations (runner) WHERE runner IS NOT NULL;

CREATE TABLE turns (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'running', 'completed', 'stopped', 'failed')),
    conversation TEXT REFERENCES conversations (id),
    goal TEXT REFERENCES goals (id),
    todo TEXT REFERENCES todos (id),
    requester TEXT NOT NULL,
    route JSON,
    attachments JSON NOT NULL,
    joins TEXT,
    stop TEXT,
    runner TEXT,
    machine TEXT,
    folder TEXT,
    model TEXT,
    tokens BIGINT NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    sent DOUBLE PRECISION NOT NULL,
    started DOUBLE PRECISION,
    ended DOUBLE PRECISION,
    files JSON NOT NULL,
    error JSON,
    remarks JSON NOT NULL,
    input TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE UNIQUE INDEX one_running_turn_per_conversation ON turns (conversation) WHERE state = 'running';
CREATE UNIQUE INDEX one_running_turn_per_todo ON turns (todo) WHERE state = 'running';
CREATE UNIQUE INDEX one_writing_turn_per_folder ON turns (machine, folder) WHERE state = 'running';
CREATE INDEX running_turns ON turns (goal, number) WHERE state = 'running';
CREATE INDEX queued_turns ON turns (conversation, number) WHERE state = 'queued';
CREATE INDEX turns_of_conversation ON turns (conversation, number);
CREATE INDEX turns_of_goal ON turns (goal, number) WHERE goal IS NOT NULL;

CREATE TABLE stops (
    id TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    requester TEXT NOT NULL,
    route JSON,
    turns JSON NOT NULL,
    cleared BIGINT NOT NULL,
    result TEXT NOT NULL CHECK (result IN ('stopped', 'finished', 'idle')),
    created DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION
);
CREATE INDEX unfinished_stops ON stops (created) WHERE ended IS NULL;

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    turn TEXT NOT NULL REFERENCES turns (id),
    conversation TEXT,
    kind TEXT NOT NULL CHECK (kind IN ('command', 'question')),
    state TEXT NOT NULL CHECK (state IN ('pending', 'allowed', 'denied', 'answered')),
    options JSON NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL,
    reason TEXT NOT NULL,
    answer TEXT
);
CREATE INDEX pending_approvals ON approvals (turn) WHERE state = 'pending';

CREATE TABLE usage_limits (
    account TEXT PRIMARY KEY,
    resets DOUBLE PRECISION NOT NULL
);

CREATE TABLE daily_caps (
    pool TEXT PRIMARY KEY,
    tokens BIGINT NOT NULL
);

-- `subject` is a goal or a chat; `day` counts UTC days since the epoch.
CREATE TABLE spending (
    day BIGINT NOT NULL,
    subject TEXT NOT NULL,
    model TEXT NOT NULL,
    pool TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, pool, subject, model)
);
