-- A model, with the engine that ran it and the rules by which its answers are read.
CREATE TABLE IF NOT EXISTS models (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    engine TEXT NOT NULL,
    rules TEXT NOT NULL,
    UNIQUE (model, engine)
);

-- A photo is its content. `model_id` chooses the answer that exports show: the one that was reported last.
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    taken TEXT,
    serial TEXT,
    model_id INTEGER NOT NULL REFERENCES models
);

CREATE TABLE IF NOT EXISTS answers (
    photo_id INTEGER NOT NULL REFERENCES photos,
    model_id INTEGER NOT NULL REFERENCES models,
    subjects TEXT NOT NULL,
    PRIMARY KEY (photo_id, model_id)
);

-- A name under which a photo was met, or under which a file failed.
CREATE TABLE IF NOT EXISTS paths (
    id INTEGER PRIMARY KEY,
    location BLOB NOT NULL,  -- absolute, in the file system's own bytes
    file TEXT NOT NULL,      -- as the user spelled it
    signature TEXT,          -- size and dates
    camera TEXT,             -- only if the user named it
    received TEXT NOT NULL,
    photo_id INTEGER REFERENCES photos,
    error TEXT,
    model_id INTEGER NOT NULL REFERENCES models,
    CHECK ((photo_id IS NULL) != (error IS NULL))
);
CREATE INDEX IF NOT EXISTS paths_by_location ON paths (location);
CREATE INDEX IF NOT EXISTS paths_by_photo ON paths (photo_id);
