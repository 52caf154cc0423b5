"""Keeps a model loaded between calls."""

from napari_bptrans.api.segmenter import Segmenter
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.progress import Job


class LoadedModel:
    """Keeps the last segmenter until other settings are asked for."""

    def __init__(self) -> None:
        self._last: tuple[SegmenterSettings, Segmenter] | None = None

    def get(self, settings: SegmenterSettings, *, with_refiner: bool = False) -> Job[Segmenter]:
        if (last := self._last) is None or last[0] != settings:
            self._last = last = settings, (yield from Segmenter.load_job(settings))
        if with_refiner:
            yield from last[1].load_refiner_job()
        return last[1]
