-- The domains and ports that a yes to this gate allows its goal.
ALTER TABLE gates ADD COLUMN grants JSON;
