"""Brings a project of an earlier format up to date, in one transaction."""

import uuid

from napari_bptrans.project.database import Database
from napari_bptrans.project.schema import create_tables

_FORMAT_1_TABLES = ("frames", "sources", "settings", "models")

# Format 1 kept one review a frame, with no reviewer and no time.
_COPY_FORMAT_1 = """
INSERT INTO settings SELECT key, value FROM old_settings;
INSERT INTO settings SELECT 'stamp', coalesce(max(stamp), 0) FROM old_frames;
INSERT INTO models SELECT * FROM old_models ORDER BY rowid;
INSERT INTO sources (
    id, relative, absolute, name, stem, stem_key, collection,
    is_still, frames, height, width, size, fingerprint, damage
) SELECT
    id, relative, absolute, name, stem, stem_key, collection,
    is_still, frames, height, width, size, fingerprint, damage
FROM old_sources;
INSERT INTO reviews (id, source, frame, action, reviewer, state, polyp, origin, mask)
SELECT rowid, source, frame, 1, '', review_state, review_polyp, review_origin, review_mask
FROM old_frames WHERE review_state NOT NULL;
INSERT INTO frames (
    source, frame, stamp, review, model_origin, model_polyp,
    confidence, expected_error, sharpness, descriptor, model_mask, logit_map
) SELECT
    source, frame, stamp, iif(review_state NOT NULL, rowid, NULL), model_origin, model_polyp,
    confidence, doubt, clarity, sketch, model_mask, heat
FROM old_frames
"""


def migrate_format_1(database: Database) -> None:
    """Call it inside a transaction, so that a kill leaves format 1 as it was."""
    with database.writing() as connection:
        indexes = "SELECT name FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
        for index in database.query(indexes):
            connection.execute(f'DROP INDEX "{index["name"]}"')
        for table in _FORMAT_1_TABLES:
            connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        create_tables(connection)
        connection.execute(
            "INSERT INTO actions (id, uid, time, kind) VALUES (1, ?, '', 'first release')",
            [uuid.uuid4().hex],
        )
        for statement in _COPY_FORMAT_1.split(";"):
            connection.execute(statement)
        for table in _FORMAT_1_TABLES:
            connection.execute(f"DROP TABLE old_{table}")
