"""The frames that people have judged, as Fine-tune and its panel read them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_bptrans.project.answers import ANSWERS
from napari_bptrans.project.database import Database
from napari_bptrans.project.lesion_table import REJECTED, STATE
from napari_bptrans.project.records import BY_HAND, IMPORTED, TO_CORRECT, State

# ``polyp`` is the answer in force, and ``by_person`` says that a person drew it.
REVIEWED = np.dtype(
    [
        ("frame", "i8"),
        ("state", "u1"),
        ("polyp", "?"),
        ("detected", "?"),
        ("by_person", "?"),
        ("review", "i8"),
    ]
)
_IS_CONFIRMED = f"state IN ({State.CORRECTED:d}, {State.ACCEPTED:d})"
_REJECTED_LESIONS = f"""(
    SELECT lesion FROM (
        SELECT lesion, value, max(id) FROM lesion_reviews WHERE field = '{STATE}' GROUP BY lesion
    ) WHERE value = '{REJECTED}'
)"""
_PAGE = 256


class Correction(NamedTuple):
    """A person's mask, and the prediction that it replaced. Both are encoded."""

    model_origin: str
    model_mask: bytes
    mask: bytes


class ReviewedTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def sources(self) -> list[int]:
        rows = self._database.query(
            f"""SELECT source FROM reviews UNION
            SELECT source FROM lesions WHERE id IN {_REJECTED_LESIONS} ORDER BY source"""
        )
        return [row["source"] for row in rows]

    def of_source(self, source: int) -> np.ndarray:
        """`REVIEWED` rows: confirmed frames, and those that a rejected lesion has left empty."""
        tables = f"""(
            SELECT
                frame, state, polyp, detected, coalesce(review, 0) AS review,
                origin IN ('{BY_HAND}', '{IMPORTED}') AS by_person
            FROM {ANSWERS} WHERE source = :source AND (
                {_IS_CONFIRMED} OR state < {State.CORRECTED:d}
                AND NOT polyp AND NOT to_correct AND frame IN (
                    SELECT frame FROM sightings WHERE source = :source
                    AND is_pinned AND lesion IN {_REJECTED_LESIONS}
                )
            )
        ) ORDER BY frame"""
        return self._database.array(REVIEWED, tables, {"source": source})

    def to_correct(self) -> dict[int, int]:
        """For each source that has any, how many frames are marked to correct."""
        sql = f"""SELECT source, count(*) AS frames FROM {ANSWERS} WHERE to_correct
        AND source IN (SELECT source FROM reviews WHERE origin = '{TO_CORRECT}') GROUP BY source"""
        return {row["source"]: row["frames"] for row in self._database.query(sql)}

    def accepted_by_model(self) -> dict[str, int]:
        """How many of each model's outlines a person has accepted untouched."""
        rows = self._database.query(
            f"""SELECT model_origin, count(*) AS frames FROM {ANSWERS}
            WHERE state = {State.ACCEPTED:d} AND polyp AND origin = model_origin GROUP BY 1"""
        )
        return {row["model_origin"]: row["frames"] for row in rows}

    def corrections(self) -> Iterator[Correction]:
        """Each prediction that a person has replaced with another mask, a page at a time."""
        last = 0
        while rows := self._database.query(
            f"""SELECT review, model_origin, model_mask, mask FROM {ANSWERS}
            WHERE review > ? AND {_IS_CONFIRMED} AND model_origin NOT NULL AND (polyp OR detected)
            AND (origin IN ('{BY_HAND}', '{IMPORTED}') OR NOT polyp)
            ORDER BY review LIMIT {_PAGE}""",
            [last],
        ):
            for row in rows:
                yield Correction(row["model_origin"], row["model_mask"], row["mask"])
            last = rows[-1]["review"]
