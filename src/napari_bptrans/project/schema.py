"""The tables of project format 2."""

import sqlite3

FORMAT_VERSION = 2
APPLICATION_ID = 0x42505452  # "BPTR"

# Large values come last in a row, so that a scan of the small ones need not read them.
_TABLES = """
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    relative TEXT, absolute TEXT, earlier TEXT,
    name TEXT NOT NULL, stem TEXT NOT NULL, stem_key TEXT NOT NULL UNIQUE,
    collection TEXT NOT NULL,
    is_still INTEGER NOT NULL, frames INTEGER NOT NULL,
    height INTEGER NOT NULL, width INTEGER NOT NULL,
    size INTEGER NOT NULL, fingerprint TEXT NOT NULL, signature TEXT NOT NULL DEFAULT '',
    damage TEXT NOT NULL,
    reader INTEGER NOT NULL DEFAULT 1,
    lesions_stale INTEGER NOT NULL DEFAULT 0,
    frame_rate REAL,
    times BLOB, stills TEXT
);
CREATE INDEX sources_by_relative ON sources (relative);
CREATE INDEX sources_by_absolute ON sources (absolute);
CREATE INDEX sources_by_name ON sources (name);
CREATE INDEX sources_by_collection ON sources (collection);
CREATE INDEX sources_by_fingerprint ON sources (fingerprint);

CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE, time TEXT NOT NULL, kind TEXT NOT NULL
);

CREATE TABLE reviews (
    id INTEGER PRIMARY KEY,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, frame INTEGER NOT NULL,
    action INTEGER NOT NULL REFERENCES actions, reviewer TEXT NOT NULL,
    state INTEGER NOT NULL CHECK (state BETWEEN 1 AND 5), polyp INTEGER NOT NULL,
    origin TEXT NOT NULL, made_from TEXT, parent INTEGER, rival INTEGER, restores TEXT,
    mask BLOB NOT NULL
);
CREATE INDEX reviews_by_frame ON reviews (source, frame);

CREATE TABLE frames (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, frame INTEGER NOT NULL,
    stamp INTEGER NOT NULL,
    review INTEGER, rival INTEGER, linked INTEGER NOT NULL DEFAULT 0,
    kept_polyp INTEGER, hidden_labels BLOB,
    model_origin TEXT, model_polyp INTEGER, inferred INTEGER NOT NULL DEFAULT 1,
    confidence REAL, expected_error REAL, sharpness REAL, guides INTEGER NOT NULL DEFAULT 0,
    descriptor BLOB, kept_mask BLOB, model_mask BLOB, logit_map BLOB,
    PRIMARY KEY (source, frame)
);
CREATE INDEX frames_by_stamp ON frames (stamp);
CREATE INDEX frames_to_link ON frames (source, frame) WHERE linked = 0;

CREATE TABLE lesions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, uid TEXT NOT NULL UNIQUE,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE
);
CREATE INDEX lesions_by_source ON lesions (source);

CREATE TABLE sightings (
    id INTEGER PRIMARY KEY,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, frame INTEGER NOT NULL,
    label INTEGER NOT NULL, lesion INTEGER, is_pinned INTEGER NOT NULL DEFAULT 0,
    y0 INTEGER NOT NULL, x0 INTEGER NOT NULL, y1 INTEGER NOT NULL, x1 INTEGER NOT NULL,
    area INTEGER NOT NULL
);
CREATE INDEX sightings_by_frame ON sightings (source, frame);
CREATE INDEX sightings_by_lesion ON sightings (lesion);

CREATE TABLE lesion_reviews (
    id INTEGER PRIMARY KEY,
    lesion INTEGER NOT NULL REFERENCES lesions ON DELETE CASCADE,
    action INTEGER NOT NULL REFERENCES actions, reviewer TEXT NOT NULL,
    field TEXT NOT NULL, value, parent INTEGER, rival INTEGER
);
CREATE INDEX lesion_reviews_by_lesion ON lesion_reviews (lesion, field);

CREATE TABLE box_prompts (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, frame INTEGER NOT NULL,
    label INTEGER NOT NULL, action INTEGER NOT NULL REFERENCES actions,
    y0 REAL NOT NULL, x0 REAL NOT NULL, y1 REAL NOT NULL, x1 REAL NOT NULL,
    PRIMARY KEY (source, frame, label)
);

CREATE TABLE audit_frames (
    action INTEGER NOT NULL REFERENCES actions,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, frame INTEGER NOT NULL,
    weight REAL NOT NULL, model_origin TEXT NOT NULL, model_mask BLOB NOT NULL,
    PRIMARY KEY (source, frame, action)
);

CREATE TABLE finished_sources (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    action INTEGER NOT NULL REFERENCES actions, reviewer TEXT NOT NULL,
    is_finished INTEGER NOT NULL,
    PRIMARY KEY (source, action)
);

CREATE TABLE models (
    name TEXT PRIMARY KEY, parent TEXT NOT NULL, created TEXT NOT NULL,
    frames INTEGER NOT NULL, verdict TEXT NOT NULL, summary TEXT NOT NULL
)
"""


def create_tables(connection: sqlite3.Connection) -> None:
    """Inside the caller's transaction, which ``executescript`` would commit."""
    for statement in _TABLES.split(";"):
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
