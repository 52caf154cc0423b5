"""Sets reviewed frames aside to judge a fine-tune on, before it learns from those too."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from napari_bptrans.splitting import validation_groups
from napari_bptrans.training.data.examples import evenly_spaced
from napari_bptrans.training.finetune.frames import Kind, TrainingFrame

_OTHER_SHARE = 0.12  # Of the reviewed polyp frames, in whole videos,
_LARGEST_OTHER = 0.3  # of which none has more than this.
_EVERY = 4  # One scene in as many is held out of each other video.
_SCENE_SECONDS = 0.25  # Frames of one clip that are closer than this show much the same.
_MOST = 48  # Of each part, with a polyp and without. More would take long to score.
_MOST_EARLIER = 16


@dataclass(frozen=True)
class Holdout:
    """``earlier`` frames are those that the active model learnt in an earlier round."""

    training: list[TrainingFrame]
    same_videos: list[TrainingFrame]
    other_videos: list[TrainingFrame]
    earlier: list[TrainingFrame]


def hold_out(frames: Sequence[TrainingFrame], learnt: Collection[str] = ()) -> Holdout:
    """``learnt`` identifies the frames that the parent or the active model was trained on."""
    others = _other_groups(frames, learnt)
    other_videos = [frame for frame in frames if frame.group in others]
    fresh = [x for x in frames if x.group not in others and x.identity not in learnt]
    same_videos = [
        *_some_scenes([frame for frame in fresh if frame.kind.is_outlined]),
        *_some_scenes([frame for frame in fresh if not frame.kind.is_outlined]),
    ]
    known = [x for x in frames if x.identity in learnt and x.kind != Kind.SURELY_EMPTY]
    earlier = list(evenly_spaced(known[::_EVERY], _MOST_EARLIER))
    same_videos = _few(same_videos)
    aside = {frame.identity for frame in (*same_videos, *other_videos, *earlier)}
    training = [frame for frame in frames if frame.identity not in aside]
    if not any(frame.kind.is_outlined for frame in training):
        return Holdout(list(frames), [], [], [])
    return Holdout(training, same_videos, _few(other_videos), earlier)


def _other_groups(frames: Sequence[TrainingFrame], learnt: Collection[str]) -> set[str]:
    sizes = Counter(frame.group for frame in frames if frame.kind.is_outlined)
    excluded = {frame.group for frame in frames if frame.identity in learnt}
    excluded |= {group for group in sizes if sizes[group] > _LARGEST_OTHER * sizes.total()}
    return validation_groups(sizes, _OTHER_SHARE, excluded=excluded)


def _some_scenes(frames: Sequence[TrainingFrame]) -> list[TrainingFrame]:
    """Scenes that lie between the ones which are trained on, as unreviewed frames do."""
    groups = defaultdict(list)
    for frame in frames:
        groups[frame.group].append(frame)
    scenes: list[list[TrainingFrame]] = []
    lone: list[list[TrainingFrame]] = []
    for group in sorted(groups, key=lambda name: zlib.crc32(name.encode())):
        found = _scenes(groups[group])
        (scenes if len(found) > 1 else lone).extend(found)
    scenes += lone
    return [frame for scene in scenes[1::_EVERY] for frame in scene]


def _scenes(frames: Sequence[TrainingFrame]) -> list[list[TrainingFrame]]:
    """One group's frames in order. Each still is a scene."""
    scenes: list[list[TrainingFrame]] = []
    for frame in sorted(frames, key=lambda frame: frame.frame):
        is_moment_later = bool(scenes) and frame.seconds - scenes[-1][0].seconds < _SCENE_SECONDS
        if is_moment_later and not frame.source.is_still:
            scenes[-1].append(frame)
        else:
            scenes.append([frame])
    return scenes


def _few(frames: Sequence[TrainingFrame]) -> list[TrainingFrame]:
    outlined = [frame for frame in frames if frame.kind.is_outlined]
    empty = [frame for frame in frames if not frame.kind.is_outlined]
    return [*evenly_spaced(outlined, _MOST), *evenly_spaced(empty, _MOST)]
