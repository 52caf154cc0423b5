"""What there is to review in one source: a card for each lesion, the near-misses, what is left."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from napari_bptrans.progress import Job
from napari_bptrans.project.finish_table import Finished
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.sighting_table import GONE
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.review.episodes import are_apart
from napari_bptrans.review.finishing import finished_by
from napari_bptrans.review.lesions import PREDICTED, LesionRecord, list_lesions
from napari_bptrans.review.near_misses import NearMiss, near_misses
from napari_bptrans.review.queue import legibility
from napari_bptrans.review.source_stack import SourceStack

STRIP_FRAMES = 4
_PROPAGATED_DOUBT = 0.3  # What is left of a frame's expected error once a mask is carried to it.


@dataclass(frozen=True, kw_only=True)
class Card:
    """A lesion as the window shows it. Frames are indices along the stack.

    Attributes
    ----------
    labels
        Its labels on each frame that shows it.
    visits
        The first and last frame of each of its episodes.
    best
        Where it is large, sharp and surely outlined.
    doubtful
        Where a correction would help most; None once every outline is confirmed.
    strip
        Other frames, spread over all its visits.
    """

    lesion: LesionRecord
    labels: dict[int, tuple[int, ...]]
    visits: list[tuple[int, int]]
    best: int
    doubtful: int | None
    strip: list[int]
    confirmed: int
    propagated: int

    @property
    def first(self) -> int:
        return self.visits[0][0]

    @property
    def last(self) -> int:
        return self.visits[-1][1]

    @property
    def is_judged(self) -> bool:
        return self.lesion.state != PREDICTED


@dataclass(frozen=True, kw_only=True)
class Procedure:
    """A video, or one still of a stack, as the store had it at ``revision``.

    ``unseen``, ``unreviewed`` and ``to_correct`` count frames of the whole stack, none twice.
    """

    stack: SourceStack
    source: SourceRecord
    revision: int
    cards: list[Card]
    misses: list[NearMiss]
    finished: Finished | None
    unseen: int
    unreviewed: int
    to_correct: int

    @property
    def is_segmented(self) -> bool:
        return self.unseen < len(self.stack)

    @property
    def unjudged(self) -> list[Card]:
        return [card for card in self.cards if not card.is_judged]

    def cards_at(self, index: int) -> list[Card]:
        """Those with a mask on a frame, or else those with a visit that it lies within."""
        showing = [card for card in self.cards if index in card.labels]
        return showing or [
            card
            for card in self.cards
            if any(first <= index <= last for first, last in card.visits)
        ]


def read_procedure(stack: SourceStack, number: int) -> Job[Procedure]:
    revision, source = stack.revision, stack.project.sources[number]
    lesions = yield from list_lesions(stack.project, [number])
    start = stack.index(FrameId(number, 0)) or 0
    misses = []
    if not source.is_still:
        own = slice(start, start + source.frames)
        misses = [
            miss._replace(first=miss.first + start, last=miss.last + start, best=miss.best + start)
            for miss in near_misses(stack.frame_status[own], stack.times[own])
        ]
    states = stack.frame_status["state"][~stack.frame_status["to_correct"]]
    return Procedure(
        stack=stack,
        source=source,
        revision=revision,
        cards=[_card(stack, lesion, start) for lesion in lesions],
        misses=misses,
        finished=finished_by(stack),
        unseen=int(np.count_nonzero(states == State.UNSEEN)),
        unreviewed=int(
            np.count_nonzero((states == State.PREDICTED) | (states == State.PROPAGATED))
        ),
        to_correct=len(stack) - len(states),
    )


def _card(stack: SourceStack, lesion: LesionRecord, start: int) -> Card:
    present = [sighting for sighting in lesion.sightings if sighting.label != GONE]
    labels: dict[int, tuple[int, ...]] = defaultdict(tuple)
    areas: dict[int, int] = {}
    for sighting in present or lesion.sightings:
        areas[start + sighting.frame] = sighting.area
        labels[start + sighting.frame] += (sighting.label,)
    indices = np.array(list(areas))
    status = stack.frame_status[indices]
    states, errors = status["state"], status["expected_error"].astype(float)
    errors[states == State.PROPAGATED] *= _PROPAGATED_DOUBT
    is_reviewed = states >= State.CORRECTED
    errors[is_reviewed] = 0
    legible = legibility(status["sharpness"])
    best = int(indices[(np.sqrt(list(areas.values())) * legible * (1 - errors) ** 3).argmax()])
    doubts = np.where(is_reviewed, -1, errors * legible)
    is_apart = are_apart(indices, stack.times[indices])
    others = indices[indices != best]
    parts = np.array_split(others, STRIP_FRAMES)
    return Card(
        lesion=lesion,
        labels=dict(labels),
        visits=[(int(x[0]), int(x[-1])) for x in np.split(indices, np.flatnonzero(is_apart) + 1)],
        best=best,
        doubtful=None if is_reviewed.all() or not present else int(indices[doubts.argmax()]),
        strip=[int(part[len(part) // 2]) for part in parts if len(part)],
        confirmed=int(is_reviewed.sum()) if present else 0,
        propagated=int((states == State.PROPAGATED).sum()) if present else 0,
    )
