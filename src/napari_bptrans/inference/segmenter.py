"""Frames in, polyps out."""

import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from napari_bptrans.errors import ModelError
from napari_bptrans.inference.devices import resolve_device, shun_triton
from napari_bptrans.inference.onnx_runtime import load_onnx
from napari_bptrans.inference.result import Result, make_result
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.heat import Heat
from napari_bptrans.masks.view import view_of
from napari_bptrans.model.catalogue import find_model
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.progress import Job, Progress, finish
from napari_bptrans.sources.pixels import as_rgb


class Runtime(Protocol):
    """Runs the network on up to ``batch_size`` frames a call, from up to ``workers`` threads."""

    name: str
    batch_size: int
    workers: int

    def infer(
        self, frames: Sequence[np.ndarray], views: Sequence[Box]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits B x h x w that cover each view, and B presence logits."""
        ...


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

        def announce(progress: Progress) -> None:
            print(progress.stage, file=sys.stderr)

        return finish(
            cls.loading(SegmenterSettings(str(model), device, sensitivity, pcs)), announce
        )

    @classmethod
    def loading(cls, settings: SegmenterSettings, *, threads: int = 0) -> Job[Self]:
        """`load` as a job, which reports a download or the one-off export for the CPU."""
        shun_triton()
        settings = replace(settings, device=resolve_device(settings.device))
        model = yield from find_model(settings.model)
        runtime: Runtime
        if settings.device == "cpu" and find_spec("onnxruntime"):
            runtime = yield from load_onnx(model, threads)
        else:
            from napari_bptrans.inference.torch_runtime import TorchRuntime
            from napari_bptrans.model.checkpoint import load_network
            from napari_bptrans.model.encoders import merge_adapters

            network = load_network(model)
            merge_adapters(network)
            runtime = TorchRuntime(network, settings.device)
        return cls(runtime, model.config, settings, model.identity)

    def segment(self, image: np.ndarray) -> Result:
        """Find the polyps in one image: RGB, RGBA or grey, of any size and common type."""
        return self._segment_batch([as_rgb(image)])[0]

    def segment_many(self, images: Iterable[np.ndarray]) -> Iterator[Result]:
        """A result for each image, in order. Only a few images are held at a time."""
        # A copy, since a camera or a decoder may write its next frame into the same array.
        frames = (np.array(as_rgb(image)) for image in images)
        running: deque[Future[list[Result]]] = deque()
        with ThreadPoolExecutor(self.runtime.workers) as pool:
            while batch := list(itertools.islice(frames, self.runtime.batch_size)):
                running.append(pool.submit(self._segment_batch, batch))
                if len(running) > self.runtime.workers:
                    yield from running.popleft().result()
            while running:
                yield from running.popleft().result()

    def _segment_batch(self, frames: list[np.ndarray]) -> list[Result]:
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
