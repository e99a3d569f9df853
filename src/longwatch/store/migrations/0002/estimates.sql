-- How many of the tokens are a guess, because the count of a response was lost.
ALTER TABLE turns ADD COLUMN estimated BIGINT NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN estimated BIGINT NOT NULL DEFAULT 0;
