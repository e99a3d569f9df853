CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    agent JSON NOT NULL,
    access JSON NOT NULL,
    steward BOOLEAN NOT NULL
);

-- Where each machine keeps a workspace.
CREATE TABLE folders (
    workspace TEXT NOT NULL REFERENCES workspaces (id),
    machine TEXT NOT NULL,
    dir TEXT NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (workspace, machine)
);

CREATE TABLE goals (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    state TEXT NOT NULL CHECK (state IN ('active', 'paused', 'done', 'cancelled')),
    outcome TEXT CHECK (outcome IS NULL OR state = 'done'),
    pause JSON,
    spent JSON NOT NULL,
    todos JSON NOT NULL,
    closing JSON NOT NULL,
    files JSON NOT NULL,
    workspace TEXT,
    dir TEXT,
    path TEXT NOT NULL,
    machine TEXT,
    runner TEXT,
    folder TEXT,
    branch TEXT,
    start JSON,
    checks JSON NOT NULL,
    protect JSON NOT NULL,
    agent JSON NOT NULL,
    reviewer JSON,
    access JSON NOT NULL,
    budget JSON NOT NULL,
    workers BIGINT NOT NULL,
    worktree BOOLEAN NOT NULL,
    review BOOLEAN NOT NULL,
    premerge BOOLEAN NOT NULL,
    manual BOOLEAN NOT NULL,
    pool TEXT,
    origin JSON,
    created DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    summary TEXT,
    objective TEXT NOT NULL
);
CREATE INDEX goals_by_state ON goals (state, number);

CREATE TABLE todos (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL,
    goal TEXT NOT NULL REFERENCES goals (id),
    state TEXT NOT NULL CHECK (state IN ('open', 'claimed', 'done', 'dropped')),
    waits TEXT CHECK (waits IN ('gate', 'monitor', 'dependency')),
    priority BIGINT NOT NULL,
    checks JSON NOT NULL,
    agent_checks JSON NOT NULL,
    author TEXT NOT NULL,
    holder TEXT,
    conversation TEXT,
    idle_turns BIGINT NOT NULL,
    same_failures BIGINT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    failure TEXT,
    summary TEXT,
    title TEXT NOT NULL
);
CREATE INDEX todos_of_goal ON todos (goal, number);
CREATE INDEX todos_by_state ON todos (goal, state, priority, number);
CREATE INDEX ready_todos ON todos (goal, priority, number) WHERE state = 'open' AND waits IS NULL;
CREATE INDEX waiting_todos ON todos (goal, waits, priority, number) WHERE state = 'open' AND waits IS NOT NULL;
CREATE INDEX done_todos ON todos (goal, ended, number) WHERE state = 'done';
CREATE INDEX unfinished_todos_by_title ON todos (goal, substr(title, 1, 100)) WHERE ended IS NULL;

-- `met` says that `needs` is done, so that a todo which waits for thousands need not look at each.
CREATE TABLE dependencies (
    todo TEXT NOT NULL REFERENCES todos (id),
    needs TEXT NOT NULL REFERENCES todos (id),
    met BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (todo, needs)
);
CREATE INDEX dependants ON dependencies (needs);
CREATE INDEX unmet_dependencies ON dependencies (todo, needs) WHERE NOT met;

-- The primary key forbids a second live lease on a todo.
CREATE TABLE leases (
    todo TEXT PRIMARY KEY REFERENCES todos (id),
    goal TEXT NOT NULL,
    token TEXT NOT NULL,
    seconds DOUBLE PRECISION,
    expires DOUBLE PRECISION
);
CREATE INDEX leases_by_expiry ON leases (goal, expires);

CREATE TABLE gates (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    goal TEXT NOT NULL REFERENCES goals (id),
    state TEXT NOT NULL CHECK (state IN ('open', 'answered', 'withdrawn')),
    whole_goal BOOLEAN NOT NULL,
    options JSON NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    question TEXT NOT NULL,
    answer TEXT
);
CREATE INDEX gates_of_goal ON gates (goal, state, whole_goal);
CREATE INDEX gates_by_state ON gates (state, number);

CREATE TABLE gated_todos (
    todo TEXT NOT NULL REFERENCES todos (id),
    gate TEXT NOT NULL REFERENCES gates (id),
    PRIMARY KEY (todo, gate)
);
CREATE INDEX todos_of_gate ON gated_todos (gate);

CREATE TABLE monitors (
    id TEXT PRIMARY KEY REFERENCES todos (id),
    goal TEXT NOT NULL,
    command TEXT,
    due DOUBLE PRECISION NOT NULL,
    deadline DOUBLE PRECISION NOT NULL,
    gap DOUBLE PRECISION NOT NULL,
    output TEXT
);
CREATE INDEX monitors_by_due ON monitors (goal, due);

CREATE TABLE notes (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL,
    goal TEXT NOT NULL REFERENCES goals (id),
    todo TEXT,
    author TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX notes_of_goal ON notes (goal, number);
CREATE INDEX notes_by_author ON notes (goal, author, number);
CREATE INDEX notes_of_todo ON notes (todo, author, number) WHERE todo IS NOT NULL;

CREATE TABLE evidence (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL,
    goal TEXT NOT NULL REFERENCES goals (id),
    todo TEXT,
    turn TEXT,
    snapshot TEXT NOT NULL,
    passed BOOLEAN NOT NULL,
    exit_code BIGINT,
    seconds DOUBLE PRECISION NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    command TEXT NOT NULL,
    output TEXT NOT NULL
);
CREATE INDEX evidence_of_goal ON evidence (goal, number);
CREATE INDEX evidence_of_snapshot ON evidence (goal, snapshot, number);

CREATE TABLE spans (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL,
    goal TEXT NOT NULL REFERENCES goals (id),
    turn TEXT,
    folder TEXT NOT NULL,
    first TEXT NOT NULL,
    last TEXT,
    doubtful BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX spans_of_goal ON spans (goal, number);
CREATE INDEX spans_by_result ON spans (goal, last);
CREATE INDEX open_spans ON spans (folder) WHERE last IS NULL;
