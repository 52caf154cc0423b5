"""A segmented project of the size that the window is made for: 50 videos and 20,000 stills.

Segmenting it would take days, so its frames get copies of a few real predictions.
A video has 45,000 frames of 1080p, in which five stretches keep their masks: three long ones, and
two short ones that stand for false alarms. Only the first two videos can be opened.
"""

from dataclasses import replace
from pathlib import Path

from material import CLIP_FRAMES, bptrans, data, hd_video

from napari_bptrans.masks.codec import empty_mask, has_polyp
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId, Prediction
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.lesion_linking import update_lesions
from napari_bptrans.sources.dataset import find_pairs

FRAMES, VIDEOS, STILLS = 45_000, 50, 20_000
POLYPS = range(6_000, 6_900), range(19_500, 19_950), range(33_000, 34_500)
FALSE_ALARMS = range(12_000, 12_010), range(40_050, 40_075)
NEAR_MISSES = range(2_500, FRAMES, 4_900)
_PICTURES = 200  # Different ones, among the stills.


def _predictions(inputs: Path, project: Path) -> list[Prediction]:
    bptrans("segment", inputs, "--project", project)
    with ProjectStore(project) as store:
        records = [x for source in store.sources for x in store.frames.records(source.id)]
    return [record.prediction for record in records]


def _procedure(found: list[Prediction]) -> list[Prediction]:
    polyp = max((x for x in found if has_polyp(x.mask)), key=lambda x: x.confidence)
    nothing = polyp._replace(mask=empty_mask(1080, 1920), confidence=0.02, logit_map=None)
    predictions = [nothing] * FRAMES
    for start in NEAR_MISSES:
        predictions[start : start + 10] = [nothing._replace(confidence=0.2 + start / 2e5)] * 10
    for stretch in (*POLYPS, *FALSE_ALARMS):
        predictions[stretch.start : stretch.stop] = [polyp] * len(stretch)
    return predictions


def _write_stills(folder: Path, count: int) -> Path:
    """Kvasir's and normal bowel's pictures in turn, each file with content of its own."""
    parts = find_pairs(data("test/kvasir")), find_pairs(data("test/gastrovision-normal"))
    pictures = [pair.image.read_bytes() for part in parts for pair in part[: _PICTURES // 2]]
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number:05d}.jpg").write_bytes(pictures[number % _PICTURES] + b"%d" % number)
    return folder


def make_hospital(folder: Path) -> Path:
    """Returns the project's folder."""
    in_clip = _predictions(hd_video(folder / "short.mp4", CLIP_FRAMES), folder / "of-clip")
    in_stills = _predictions(_write_stills(folder / "few", _PICTURES), folder / "of-stills")
    videos = [hd_video(folder / f"case-{n}.mp4", FRAMES + n * CLIP_FRAMES) for n in (0, 1)]
    with ProjectStore(folder / "hospital", create=True) as project:
        first, second = finish(add_paths(project, videos)).sources
        model, times = project.sources[first], project.sources.times(project.sources[first])
        ids = [first, second]
        for number in range(len(ids), VIDEOS):
            name = f"case-{number}.mp4"
            draft = replace(model, path=folder / name, name=name, fingerprint=f"{number:064d}")
            ids.append(project.sources.add(draft, times))
        procedure = _procedure(in_clip)
        for source in ids:
            frames = range(project.sources[source].frames)
            project.frames.save_predictions(
                {FrameId(source, i): procedure[i % FRAMES] for i in frames}
            )
        stills = finish(add_paths(project, [_write_stills(folder / "stills", STILLS)])).sources
        project.frames.save_predictions(
            {FrameId(source, 0): in_stills[n % _PICTURES] for n, source in enumerate(stills)}
        )
        finish(update_lesions(project))
        return project.folder
