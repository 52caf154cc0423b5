"""Frames in, polyps out."""

import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from napari_bptrans.errors import ModelError, PromptError
from napari_bptrans.inference.checks import (
    Clip,
    check_anchors,
    checked_box,
    checked_clicks,
    checked_labels,
)
from napari_bptrans.inference.devices import resolve_device, shun_triton
from napari_bptrans.inference.propagation import propagate
from napari_bptrans.inference.refiner import Refiner
from napari_bptrans.inference.result import Detection, Result, make_result
from napari_bptrans.inference.runtime import Runtime, load_runtime
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.inference.tracker import Tracker
from napari_bptrans.masks.logit_map import Heat
from napari_bptrans.masks.view import view_of
from napari_bptrans.model.catalogue import find_model, find_refiner
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.progress import Job, Progress, finish
from napari_bptrans.sources.pixels import as_rgb


class Segmenter:
    """A model that is ready to run. Get one from `Segmenter.load`.

    Attributes
    ----------
    device
        Where it runs: ``cpu``, ``cuda:0`` or ``mps``.
    origin
        The model, its hash and any changed sensitivity; recorded with each mask.
    """

    def __init__(
        self, runtime: Runtime, config: ModelConfig, settings: SegmenterSettings, identity: str = ""
    ) -> None:
        self.runtime = runtime
        self.device = settings.device
        self.origin = settings.origin(identity)
        self._config = config
        self._settings = settings
        self._refiner: Refiner | None = None

    @classmethod
    def load(
        cls,
        model: str | Path = "fast",
        device: str = "auto",
        *,
        sensitivity: float = 0.5,
        pcs: bool = False,
    ) -> Self:
        """Load a model.

        Parameters
        ----------
        model
            ``fast``, ``accurate``, or the path of a BP-Trans or Polyp-PVT checkpoint.
        device
            ``auto`` (CUDA, then MPS, then the CPU), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        sensitivity
            Between 0 and 1. Higher misses fewer polyps, and raises more false alarms.
        pcs
            Apply SANet's probability correction to ``Result.probabilities``. It cannot change
            a mask, and is kept out of the confidence.
        """
        return finish(
            cls.loading(SegmenterSettings(str(model), device, sensitivity, pcs)), _announce
        )

    @classmethod
    def loading(cls, settings: SegmenterSettings, *, threads: int = 0) -> Job[Self]:
        """`load` as a job, which reports a download or the one-off export for the CPU."""
        shun_triton()
        settings = replace(settings, device=resolve_device(settings.device))
        model = yield from find_model(settings.model)
        runtime = yield from load_runtime(model, settings.device, threads)
        return cls(runtime, model.config, settings, model.identity)

    def segment(self, image: np.ndarray) -> Detection:
        """Find the polyps in one image: RGB, RGBA or grey, of any size and common type."""
        return self._segment_batch([as_rgb(image)])[0]

    def segment_many(self, images: Iterable[np.ndarray]) -> Iterator[Detection]:
        """A result for each image, in order. Only a few images are held at a time."""
        # A copy, since a camera or a decoder may write its next frame into the same array.
        frames = (np.array(as_rgb(image)) for image in images)
        running: deque[Future[list[Detection]]] = deque()
        with ThreadPoolExecutor(self.runtime.workers) as pool:
            while batch := list(itertools.islice(frames, self.runtime.batch_size)):
                running.append(pool.submit(self._segment_batch, batch))
                if len(running) > self.runtime.workers:
                    yield from running.popleft().result()
            while running:
                yield from running.popleft().result()

    def loading_refiner(self) -> Job[Refiner]:
        """Load what `refine` and `propagate` need, which they otherwise do on first use."""
        if self._refiner is None:
            model = yield from find_refiner()
            runtime = yield from load_runtime(model, self.device)
            self._refiner = Refiner(runtime, model.config.size, lambda f: self.segment(f).heat)
        return self._refiner

    def refine(
        self,
        image: np.ndarray,
        labels: np.ndarray | None = None,
        clicks: Sequence[tuple[float, float, bool]] = (),
        box: Sequence[float] | None = None,
    ) -> Result:
        """Correct one polyp, or outline a missed one. Other polyps and all labels stay as they are.

        Parameters
        ----------
        labels
            The mask before the newest click. It may be empty or left out, and is not changed.
        clicks
            Every click so far, the newest last: y, x, and whether that pixel is polyp.
        box
            y0, x0, y1, x1 around one polyp, both corners included.
        """
        frame = as_rgb(image)
        shape = frame.shape[0], frame.shape[1]
        prompts = (
            checked_labels(labels, shape),
            checked_clicks(clicks, shape),
            checked_box(box, shape),
        )
        if not prompts[1] and prompts[2] is None:
            raise PromptError("There is nothing to refine with. Give a click or a box.")
        refined = finish(self.loading_refiner(), _announce).refine(frame, *prompts)
        return Result(refined, float(refined.any()))

    def propagate(
        self, frames: Clip, masks: Mapping[int, np.ndarray]
    ) -> Iterator[tuple[int, Result]]:
        """Carry corrected masks to the frames around them, both ways, each polyp with its label.

        Each frame that a polyp reaches comes once, and those in ``masks`` never. An empty mask
        says "no polyp", and nothing is carried past it. A low confidence marks the frames where a
        correction would help most.
        """
        steps = self.propagating(frames, masks, range(len(frames)))
        return ((index, result) for index, result in steps if result is not None)

    def propagating(
        self, frames: Clip, masks: Mapping[int, np.ndarray], within: range
    ) -> Iterator[tuple[int, Result | None]]:
        """`propagate` inside a range, with None for each frame whose result must wait."""
        check_anchors(frames, masks)
        refiner = finish(self.loading_refiner(), _announce)
        return propagate(Tracker(refiner, self.segment), frames, masks, within)

    def _segment_batch(self, frames: list[np.ndarray]) -> list[Detection]:
        views = [view_of(frame, crop=self._config.crop_to_view) for frame in frames]
        logits, presence = self.runtime.infer(frames, views)
        if not np.isfinite(logits).all():
            raise ModelError(f"The model {self.origin} overflows on this frame. Choose another.")
        threshold = self._settings.threshold(self._config.threshold)
        return [
            make_result(
                frame, Heat(cells, view), score, threshold=threshold, pcs=self._settings.pcs
            )
            for frame, view, cells, score in zip(frames, views, logits, presence, strict=True)
        ]


def _announce(progress: Progress) -> None:
    print(progress.stage, file=sys.stderr)
