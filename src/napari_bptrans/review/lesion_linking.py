"""Keeps lesions in step with the masks, so that ids, verdicts and facts survive new ones.

Polyps are tracked by geometry. A track takes the lesion that its sightings had before; where a
person has pinned some of them, by judging or describing their lesion, those decide.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from napari_bptrans.masks.appearance import DESCRIPTOR_BYTES
from napari_bptrans.masks.codec import check_mask, decode_crop, relabel_mask
from napari_bptrans.masks.matching import match
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.masks.tracking import GAP_SECONDS, Sighting, link_tracks
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.lesion_table import REJECTED, STATE
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.sighting_table import GONE, SightingRecord
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore

_PAGE = 256  # Frames for each transaction.
_SAME_POLYP = 0.15  # Two outlines on one frame are of one polyp if their boxes' IoU is above this.


def update_lesions(project: ProjectStore, sources: Iterable[int] | None = None) -> Job[None]:
    """Bring some sources' lesions up to date, or all. It costs one query where nothing changed."""
    if not project.is_writable:
        return
    if sources is None:
        stale = project.sightings.stale_sources()
    else:
        stale = list(filter(project.sightings.is_stale, sources))
    for done, number in enumerate(stale):
        progress = Progress("Following lesions", done, len(stale))
        yield progress
        source = project.sources[number]
        while not _link_some(project, source):
            yield progress


def _link_some(project: ProjectStore, source: SourceRecord) -> bool:
    """One transaction's work. Returns whether the source is done."""
    with project.transaction():
        masks = project.sightings.unlinked(source.id, _PAGE)
        if masks and _renew_sightings(project, source, masks):
            project.sightings.set_stale(source.id, is_stale=True)
        project.sightings.set_linked(source.id, masks)
        if len(masks) == _PAGE:
            return False
        if project.sightings.is_stale(source.id):
            assign_lesions(project, source)
    return True


def _renew_sightings(
    project: ProjectStore, source: SourceRecord, masks: dict[int, bytes | None]
) -> bool:
    """Each polyp takes over the sighting that was in its place. Returns whether there were any."""
    old = defaultdict(list)
    for sighting in project.sightings.of_source(source.id, min(masks), max(masks) + 1):
        old[sighting.frame].append(sighting)
    renewed: list[SightingRecord] = []
    for frame, mask in masks.items():
        new = _sightings_in(mask, frame, (source.height, source.width)) if mask else []
        costs = np.array([[1 - a.box.iou(b.box) for b in old[frame]] for a in new])
        pairs = dict(match(costs, 1 - _SAME_POLYP)) if costs.size else {}
        for place, sighting in enumerate(new):
            if place in pairs:
                before = old[frame][pairs[place]]
                sighting = before._replace(
                    label=sighting.label, box=sighting.box, area=sighting.area
                )
            renewed.append(sighting)
        renewed += [
            s._replace(label=GONE) for i, s in enumerate(old[frame]) if i not in pairs.values()
        ]
    project.sightings.save(source.id, renewed)
    return bool(renewed)


def _sightings_in(mask: bytes, frame: int, shape: tuple[int, int]) -> list[SightingRecord]:
    if not check_mask(mask, shape):  # Whatever needs the mask itself names the frame.
        return []
    _, outer, crop = decode_crop(mask)
    return [
        SightingRecord(None, frame, label, box.shifted(outer.top, outer.left), int(polyp.sum()))
        for label, box, polyp in each_polyp(crop)
    ]


def assign_lesions(project: ProjectStore, source: SourceRecord) -> None:
    """Give every sighting of a source its lesion, and hide the rejected ones' predicted masks."""
    with project.transaction():
        stored = project.sightings.of_source(source.id)
        sightings = [each for each in stored if each.label != GONE or each.is_pinned]
        fields = project.lesions.fields(source.id)
        rejected = {lesion for lesion in fields if fields[lesion].get(STATE) == REJECTED}
        times = project.sources.times(source)
        assigned: list[SightingRecord] = []
        loose = []
        for track in _tracks(project, source, sightings, times):
            settled, rest = _follow_pins(track, times, rejected)
            assigned += settled
            if rest:
                loose.append(rest)
        taken = {each.lesion for each in sightings if each.is_pinned}
        for track, lesion in zip(loose, _former_lesions(loose, taken), strict=True):
            lesion = lesion or project.lesions.add(source.id)
            assigned += [each._replace(lesion=lesion, is_pinned=False) for each in track]
        project.sightings.save(source.id, set(assigned) - set(stored))
        _hide_rejected(project, source, assigned, rejected)
        project.sightings.set_stale(source.id, is_stale=False)


def _former_lesions(
    tracks: list[list[SightingRecord]], pinned: set[int | None]
) -> list[int | None]:
    """The lesion that most of each track's sightings had. Of two tracks, the longer keeps it."""
    former: list[int | None] = [None] * len(tracks)
    taken = {None, *pinned}
    for number in sorted(range(len(tracks)), key=lambda number: -len(tracks[number])):
        if votes := Counter(each.lesion for each in tracks[number] if each.lesion not in taken):
            former[number] = votes.most_common(1)[0][0]
            taken.add(former[number])
    return former


def _tracks(
    project: ProjectStore, source: SourceRecord, sightings: list[SightingRecord], times: np.ndarray
) -> Collection[list[SightingRecord]]:
    if source.is_still:
        return [[sighting] for sighting in sightings]
    # Those in the gaps too, or the motion across a gap would look like a cut.
    frames = sorted({sighting.frame for sighting in sightings})
    for before, after in itertools.pairwise(frames.copy()):
        if times[after] - times[before] <= GAP_SECONDS:
            frames += range(before + 1, after)
    found = project.frames.descriptors(FrameId(source.id, frame) for frame in frames)
    descriptors = {f: d for f, d in zip(frames, found, strict=True) if d != bytes(DESCRIPTOR_BYTES)}
    plain = [Sighting(each.frame, each.box, each.area) for each in sightings]
    numbers = link_tracks(plain, times, descriptors, (source.height, source.width))
    tracks = defaultdict(list)
    for number, sighting in zip(numbers, sightings, strict=True):
        tracks[number].append(sighting)
    return tracks.values()


def _follow_pins(
    track: Sequence[SightingRecord], times: np.ndarray, rejected: set[int]
) -> tuple[list[SightingRecord], list[SightingRecord]]:
    """The sightings that take the lesion of the nearest pinned one, and those that take none."""
    pins = [sighting for sighting in track if sighting.is_pinned]
    if not pins:
        return [], list(track)
    pin_times = times[[pin.frame for pin in pins]]
    settled, rest = [], []
    for sighting in track:
        pin, apart = sighting, 0.0
        if not sighting.is_pinned:
            distances = np.abs(pin_times - times[sighting.frame])
            pin, apart = pins[distances.argmin()], distances.min()
        # A rejection hides masks, so it covers neither what nobody judged nor a person's outline.
        is_beyond = apart > GAP_SECONDS or sighting.state > State.PREDICTED
        if pin.lesion in rejected and is_beyond and sighting.label != GONE:
            rest.append(sighting)
        else:
            settled.append(sighting._replace(lesion=pin.lesion))
    return settled, rest


def _hide_rejected(
    project: ProjectStore, source: SourceRecord, sightings: list[SightingRecord], rejected: set[int]
) -> None:
    hidden = sorted(
        (s.frame, s.label) for s in sightings if s.lesion in rejected and s.label != GONE
    )
    wanted = {
        frame: bytes(label for _, label in pairs)
        for frame, pairs in itertools.groupby(hidden, lambda pair: pair[0])
    }
    present = project.sightings.hidden_labels(source.id)
    changes: dict[FrameId, tuple[bytes, bytes] | None] = {}
    for frame in wanted.keys() | present.keys():
        key = FrameId(source.id, frame)
        if frame not in wanted:
            changes[key] = None
        elif wanted[frame] != present.get(frame):
            prediction = project.frames.record(key).prediction
            assert prediction is not None
            changes[key] = (
                wanted[frame],
                relabel_mask(prediction.mask, dict.fromkeys(wanted[frame], 0)),
            )
    project.sightings.hide(changes)
