"""Brings stored masks into line with stored evidence. It needs no network and no pixels."""

import functools
import struct
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from napari_bptrans.batch.engine import expected_error
from napari_bptrans.errors import ProjectError
from napari_bptrans.inference.deciding import Evidence, decide, find_shots
from napari_bptrans.inference.settings import OperatingPoint
from napari_bptrans.inference.steadying import CACHED_MAPS, choose_guides, steadied
from napari_bptrans.masks.codec import empty_mask, has_polyp
from napari_bptrans.masks.cuts import as_rows
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.masks.outlining import encode_polyps
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import CONFIRMED, FrameId, Redecision, State
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore

COMMIT_SECONDS = 0.3
_COMMIT_FRAMES = 4096
_GUIDE_STEP = 2**24  # Packs the distances to both guides into one number.


@dataclass
class Decided:
    """The frames that took a new sensitivity, and how many of them have a polyp now.

    ``without_evidence`` counts those that need the network for it: imported frames, and the empty
    ones of format 1.
    """

    frames: int = 0
    with_polyp: int = 0
    without_evidence: int = 0


def decide_sources(
    project: ProjectStore, spans: Iterable[tuple[SourceRecord, range]], point: OperatingPoint
) -> Job[Decided]:
    """Decide the frames of the spans that this model has seen. Only what changes is drawn."""
    decided, committed = Decided(), time.monotonic()
    waiting: dict[FrameId, Redecision] = {}
    try:
        for source, frames in spans:
            stored = project.frames.evidence(source.id, point.identity, point.origin)
            if not stored["is_own"].any():
                continue
            clip = _DecidedClip(project, source, point, stored)
            rows = clip.out_of_date(frames)
            decided.without_evidence += clip.without_evidence(frames)
            for done, row in enumerate(rows.tolist()):
                change = waiting[FrameId(source.id, int(stored["frame"][row]))] = clip.change(row)
                if not stored["is_current"][row]:
                    decided.frames += 1
                    is_kept = change.mask is None and bool(stored["detected"][row])
                    decided.with_polyp += is_kept or has_polyp(change.mask or b"")
                if len(waiting) >= _COMMIT_FRAMES or time.monotonic() - committed > COMMIT_SECONDS:
                    project.frames.save_decisions(waiting, point.identity, point.origin)
                    waiting, committed = {}, time.monotonic()
                if change.mask is not None or not done % _COMMIT_FRAMES:
                    yield _progress(source, done, len(rows))
    finally:  # A frame's mask and its origin change together, so a part is worth keeping.
        project.frames.save_decisions(waiting, point.identity, point.origin)
    return decided


def _progress(source: SourceRecord, done: int, total: int) -> Progress:
    if source.is_still:
        return Progress("Applying the sensitivity", detail=source.name)
    return Progress(f"Deciding over time in {source.name}", done, total)


class _DecidedClip:
    """What follows from one source's `EVIDENCE` rows. A still is a clip of one frame."""

    def __init__(
        self, project: ProjectStore, source: SourceRecord, point: OperatingPoint, stored: np.ndarray
    ) -> None:
        self._shape, self._point, self._stored = (source.height, source.width), point, stored
        self._logit_map_of = _logit_map_reader(project, source)
        descriptors = as_rows(stored["descriptor"].tobytes())
        # An imported prediction has no descriptor, and its mask is not ours to draw again.
        self._is_inferred = stored["is_own"] & (stored["has_map"] | descriptors.any(axis=1))
        is_confirmed = np.isin(stored["state"], CONFIRMED)
        evidence = Evidence(
            frames=stored["frame"],
            seconds=project.sources.times(source)[stored["frame"]],
            confidences=np.where(self._is_inferred, stored["confidence"], np.nan),
            descriptors=descriptors,
            reviews=np.where(stored["polyp"], 1, -1) * is_confirmed,
        )
        self._shots = find_shots(evidence)
        self._is_drawn = decide(evidence, self._shots, point.threshold)
        self._guides = choose_guides(evidence, self._shots, point.own_threshold)
        before, after = abs(self._guides.T - evidence.frames)
        self._packed_guides = (before * _GUIDE_STEP + after) * self._is_drawn

    def out_of_date(self, frames: range) -> np.ndarray:
        """Rows to write. New evidence counts beyond the span, as far as its shots reach."""
        stored, is_wanted = self._stored, self._within(frames)
        differs = (stored["detected"] != self._is_drawn) | (stored["guides"] != self._packed_guides)
        is_reached = np.isin(self._shots.numbers, self._shots.numbers[is_wanted])
        is_due = np.where(stored["is_current"], differs & is_reached, is_wanted & stored["has_map"])
        return np.flatnonzero(is_due & self._is_inferred & (stored["state"] < State.CORRECTED))

    def without_evidence(self, frames: range) -> int:
        stored = self._stored
        is_left = stored["is_own"] & ~stored["is_current"] & ~stored["has_map"]
        return int((is_left & self._within(frames) & (stored["state"] < State.CORRECTED)).sum())

    def _within(self, frames: range) -> np.ndarray:
        return (self._stored["frame"] >= frames.start) & (self._stored["frame"] < frames.stop)

    def change(self, row: int) -> Redecision:
        stored, guides = self._stored[row], int(self._packed_guides[row])
        is_drawn, was_drawn = self._is_drawn[row], stored["detected"]
        if is_drawn == was_drawn and guides == stored["guides"]:
            return Redecision(guides)
        frame, confidence, outlined = int(stored["frame"]), float(stored["confidence"]), None
        if is_drawn:
            is_weak = confidence < self._point.own_threshold
            outlined = steadied(frame, self._guides[row], self._logit_map_of, is_weak=is_weak)
            if outlined is None and was_drawn and not stored["guides"]:  # It has its own already.
                return Redecision(guides)
            outlined = outlined or self._logit_map_of(frame)
        mask = encode_polyps(outlined, self._shape) if outlined else empty_mask(*self._shape)
        if not (has_polyp(mask) or was_drawn):
            return Redecision(0)
        if not has_polyp(mask):
            return Redecision(0, mask, expected_error(confidence, None))
        return Redecision(guides, mask, expected_error(confidence, outlined))


def _logit_map_reader(
    project: ProjectStore, source: SourceRecord
) -> Callable[[int], LogitMap | None]:
    @functools.lru_cache(CACHED_MAPS)
    def read(frame: int) -> LogitMap | None:
        blob = project.frames.logit_map(FrameId(source.id, frame))
        try:
            return LogitMap.decode(blob) if blob else None
        except (ValueError, struct.error, zlib.error) as error:
            raise ProjectError(
                f"What the model said of {source.title(frame)} is damaged in the project. "
                "Segment with another model, or restore the project from a backup."
            ) from error

    return read
