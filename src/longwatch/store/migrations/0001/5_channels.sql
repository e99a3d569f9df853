-- The primary key lets one runner at a time listen and send for a channel.
CREATE TABLE channel_leases (
    channel TEXT PRIMARY KEY,
    runner TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);

-- The messages that a reply is sent as.
CREATE TABLE parts (
    id TEXT PRIMARY KEY,
    reply TEXT NOT NULL REFERENCES outbox (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    key TEXT NOT NULL,
    form BIGINT NOT NULL,
    again BOOLEAN NOT NULL,
    attempted DOUBLE PRECISION,
    message TEXT,
    confirmed BOOLEAN NOT NULL,
    forms JSON NOT NULL
);
CREATE INDEX parts_of_reply ON parts (reply, number);
CREATE INDEX parts_by_message ON parts (message);

-- Files that a channel has taken already, so that a runner on any machine can send them.
CREATE TABLE uploads (
    path TEXT PRIMARY KEY,
    body JSON NOT NULL
);

CREATE TABLE progress (
    turn TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    reply TEXT NOT NULL
);

CREATE TABLE apps (
    id TEXT PRIMARY KEY,
    base_url TEXT NOT NULL,
    owner TEXT NOT NULL,
    bot TEXT NOT NULL,
    heard DOUBLE PRECISION NOT NULL
);

CREATE TABLE bindings (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL REFERENCES apps (id),
    chat TEXT NOT NULL,
    dm TEXT,
    workspace TEXT,
    write BOOLEAN NOT NULL,
    allow JSON NOT NULL,
    daily_tokens BIGINT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    UNIQUE (app, chat)
);

-- Places and requests outlive their binding, so that an old message stays a duplicate.
CREATE TABLE places (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    binding TEXT NOT NULL,
    root TEXT,
    thread TEXT,
    admitted BOOLEAN NOT NULL,
    conversation TEXT,
    used DOUBLE PRECISION NOT NULL
);
CREATE INDEX places_by_root ON places (app, root);
CREATE INDEX places_by_use ON places (binding, used);

-- The primary key, made of App and message id, makes one message one request.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    bot TEXT NOT NULL,
    binding TEXT NOT NULL,
    place TEXT NOT NULL,
    source JSON NOT NULL,
    command TEXT,
    turn TEXT,
    stop TEXT,
    acknowledged BOOLEAN NOT NULL,
    recalled BOOLEAN NOT NULL,
    mismatch TEXT,
    created DOUBLE PRECISION NOT NULL
);
CREATE INDEX requests_by_turn ON requests (turn);
CREATE INDEX stops_by_place ON requests (place, created) WHERE command = 'stop';
