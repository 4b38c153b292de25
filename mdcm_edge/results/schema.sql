-- What gave an answer: a model, the engine that ran it, and the checksum of a file of boxes, or ''.
CREATE TABLE IF NOT EXISTS models (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    engine TEXT NOT NULL,
    boxes TEXT NOT NULL,
    UNIQUE (model, engine, boxes)
);

-- How answers are read: thresholds, names and the species list.
CREATE TABLE IF NOT EXISTS rules (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
);

-- Never deleted from, so that no id is used twice.
CREATE TABLE IF NOT EXISTS visits (
    id INTEGER PRIMARY KEY
);

-- A photo or a video is its content. `model_id` and `rules_id` are those that were reported last, and exports use them.
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    taken TEXT,
    serial TEXT,
    burst TEXT,
    camera TEXT NOT NULL,
    moment INTEGER NOT NULL,  -- seconds on the camera's clock, or at its live arrival, or timeline.UNDATED
    name BLOB NOT NULL,       -- its first location, which orders the frames of one second
    visit_id INTEGER REFERENCES visits,
    model_id INTEGER NOT NULL REFERENCES models,
    rules_id INTEGER NOT NULL REFERENCES rules
);
CREATE INDEX IF NOT EXISTS photos_in_order ON photos (camera, moment, name);
CREATE INDEX IF NOT EXISTS photos_by_visit ON photos (visit_id, moment, name);

CREATE TABLE IF NOT EXISTS answers (
    photo_id INTEGER NOT NULL REFERENCES photos,
    model_id INTEGER NOT NULL REFERENCES models,
    subjects TEXT NOT NULL,
    PRIMARY KEY (photo_id, model_id)
);

-- A frame whose answer depends on its camera's other frames. Its place is repeated here, for the index.
CREATE TABLE IF NOT EXISTS frames (
    id INTEGER PRIMARY KEY,
    photo_id INTEGER NOT NULL REFERENCES photos,
    model_id INTEGER NOT NULL REFERENCES models,
    camera TEXT NOT NULL,
    moment INTEGER NOT NULL,
    name BLOB NOT NULL,
    stale INTEGER NOT NULL,  -- the changes among its neighbours since its answer was revised
    notebook BLOB NOT NULL,  -- what was seen in it, so that a revision need not look again
    UNIQUE (photo_id, model_id)
);
CREATE INDEX IF NOT EXISTS frames_in_order ON frames (model_id, camera, moment, name);
CREATE INDEX IF NOT EXISTS stale_frames ON frames (model_id) WHERE stale > 0;

-- What its neighbours compare themselves with.
CREATE TABLE IF NOT EXISTS scenes (
    frame_id INTEGER PRIMARY KEY REFERENCES frames,
    scene BLOB NOT NULL
);

-- A name under which a photo was met, or under which a file failed.
CREATE TABLE IF NOT EXISTS paths (
    id INTEGER PRIMARY KEY,
    location BLOB NOT NULL,  -- absolute, in the file system's own bytes
    file TEXT NOT NULL,      -- as the user spelled it
    signature TEXT,          -- size and dates
    station TEXT,            -- only if the user named or described the camera
    received TEXT NOT NULL,
    photo_id INTEGER REFERENCES photos,
    error TEXT,
    model_id INTEGER NOT NULL REFERENCES models,
    CHECK ((photo_id IS NULL) != (error IS NULL))
);
CREATE INDEX IF NOT EXISTS paths_by_location ON paths (location);
CREATE INDEX IF NOT EXISTS paths_by_photo ON paths (photo_id);
