"""Frames in, polyps out."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from napari_bptrans.errors import ModelError
from napari_bptrans.inference.devices import block_triton_import, resolve_device
from napari_bptrans.inference.prefetch import prefetch
from napari_bptrans.inference.refiner import Refiner
from napari_bptrans.inference.result import Detection, make_result
from napari_bptrans.inference.runtime import Runtime, load_runtime
from napari_bptrans.inference.settings import OperatingPoint, SegmenterSettings
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.masks.view import view_of
from napari_bptrans.model.catalogue import ModelFile, find_model, find_refiner
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.progress import Job
from napari_bptrans.sources.pixels import as_rgb


class Predictor:
    """A loaded model, with the refiner once that is asked for."""

    def __init__(
        self, runtime: Runtime, config: ModelConfig, settings: SegmenterSettings, identity: str = ""
    ) -> None:
        self.runtime = runtime
        self.device = settings.device
        self.operating_point = OperatingPoint(identity, config.threshold, settings.sensitivity)
        self.origin = self.operating_point.origin
        self.model: ModelFile | None = None  # Where it was loaded from a file.
        self._config = config
        self.settings = settings
        self._refiner: Refiner | None = None

    @classmethod
    def load_job(cls, settings: SegmenterSettings, *, threads: int = 0) -> Job[Self]:
        """Load a model. The job reports a download or the one-off export for the CPU."""
        block_triton_import()
        settings = replace(settings, device=resolve_device(settings.device))
        model = yield from find_model(settings.model)
        runtime = yield from load_runtime(model, settings.device, threads)
        predictor = cls(runtime, model.config, settings, model.identity)
        predictor.model = model
        return predictor

    def segment(self, image: np.ndarray) -> Detection:
        """Find the polyps in one image: RGB, RGBA or grey, of any size and common type."""
        return self._segment_batch([as_rgb(image)])[0]

    def segment_many(self, images: Iterable[np.ndarray]) -> Iterator[Detection]:
        """A result for each image, in order. Only a few images are held at a time."""
        # A copy, since a camera or a decoder may write its next frame into the same array.
        frames = (np.array(as_rgb(image)) for image in images)
        batches = itertools.batched(frames, self.runtime.batch_size)
        for results in prefetch(self._segment_batch, batches, self.runtime.workers):
            yield from results

    def load_refiner_job(self) -> Job[Refiner]:
        """Load what clicks and boxes need, which they otherwise do on first use."""
        if self._refiner is None:
            model = yield from find_refiner()
            runtime = yield from load_runtime(model, self.device)
            self._refiner = Refiner(runtime, model.config.size, lambda f: self.segment(f).logit_map)
        return self._refiner

    def _segment_batch(self, frames: Sequence[np.ndarray]) -> list[Detection]:
        views = [view_of(frame, crop=self._config.crop_to_view) for frame in frames]
        logits, presence = self.runtime.infer(frames, views)
        if not np.isfinite(logits).all():
            raise ModelError(f"The model {self.origin} overflows on this frame. Choose another.")
        threshold = self.operating_point.threshold
        return [
            make_result(
                frame, LogitMap(cells, view), score, threshold=threshold, pcs=self.settings.pcs
            )
            for frame, view, cells, score in zip(frames, views, logits, presence, strict=True)
        ]
