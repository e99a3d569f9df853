ALTER TABLE schedules ADD COLUMN paused BOOLEAN NOT NULL DEFAULT FALSE;
-- The worker's token that took the lease, since a todo's holder is whatever name the worker gave.
ALTER TABLE leases ADD COLUMN worker TEXT;
ALTER TABLE conversations ADD COLUMN moves JSON NOT NULL DEFAULT '[]';
