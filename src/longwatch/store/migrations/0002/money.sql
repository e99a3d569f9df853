ALTER TABLE turns ADD COLUMN price JSON;
ALTER TABLE turns ADD COLUMN cost JSON NOT NULL DEFAULT '{}';
-- The parts of a `Cost`. What format 1 stored has none priced, so its cost shows as unknown.
ALTER TABLE spending ADD COLUMN dollars DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN priced BIGINT NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN subscribed DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE daily_caps ADD COLUMN dollars DOUBLE PRECISION;
