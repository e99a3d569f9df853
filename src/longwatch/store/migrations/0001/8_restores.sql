-- What happened between a backup and its restore is unknown to the store.
CREATE TABLE restores (
    at DOUBLE PRECISION PRIMARY KEY
);
