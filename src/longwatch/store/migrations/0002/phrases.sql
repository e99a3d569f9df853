-- Other tables hold the service's own words as plain English. This has the template and values behind each
-- such text, by its SHA-256, so that it can be said in another language.
CREATE TABLE phrases (
    digest TEXT PRIMARY KEY,
    parts JSON NOT NULL
);
