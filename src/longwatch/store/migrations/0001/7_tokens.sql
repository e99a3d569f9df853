-- `id` is a digest: the database, and so a backup of it, lets nobody in.
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('owner', 'worker', 'link', 'cookie')),
    name TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION
);
CREATE UNIQUE INDEX one_token_per_worker ON tokens (name) WHERE kind = 'worker';
