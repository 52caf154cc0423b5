"""A model for a Python program: it checks what it is given, and announces a download."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from napari_bptrans.batch.adaptation import LEARNT_FRAMES, learn_polyp
from napari_bptrans.errors import PromptError
from napari_bptrans.inference.checks import (
    Clip,
    check_reference_frames,
    checked_box,
    checked_clicks,
    checked_labels,
)
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.propagation import Propagation
from napari_bptrans.inference.result import Result
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.progress import Progress, finish
from napari_bptrans.sources.pixels import as_rgb
from napari_bptrans.training.data.examples import evenly_spaced


class Segmenter(Predictor):
    """A model that is ready to run. Get one from `Segmenter.load`.

    Attributes
    ----------
    device
        Where it runs: ``cpu``, ``cuda:0`` or ``mps``.
    origin
        The model, its hash and any changed sensitivity; recorded with each mask.
    """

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
        settings = SegmenterSettings(
            model=str(model), device=device, sensitivity=sensitivity, pcs=pcs
        )
        return finish(cls.load_job(settings), _announce)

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
        mask = checked_labels(labels, shape)
        points, region = checked_clicks(clicks, shape), checked_box(box, shape)
        if not points and region is None:
            raise PromptError("There is nothing to refine with. Give a click or a box.")
        refined = finish(self.load_refiner_job(), _announce).refine(frame, mask, points, region)
        return Result(refined, float(refined.any()))

    def propagate(
        self, frames: Clip, masks: Mapping[int, np.ndarray]
    ) -> Iterator[tuple[int, Result]]:
        """Carry corrected masks to the frames around them, both ways, each polyp with its label.

        A throwaway copy of the model first learns the masks, which takes a few seconds.
        Each frame that a polyp reaches comes once, and those in ``masks`` never. An empty mask
        says "no polyp", and nothing is carried past it. A low confidence marks the frames where a
        correction would help most.
        """
        check_reference_frames(frames, masks)
        outlined = [index for index in sorted(masks) if np.any(masks[index])]
        adapted = finish(learn_polyp(self, frames, masks, evenly_spaced(outlined, LEARNT_FRAMES)))
        steps = Propagation(adapted.segment, frames, masks).through(range(len(frames)))
        return ((index, result) for index, result in steps if result is not None)


def _announce(progress: Progress) -> None:
    print(progress.stage, file=sys.stderr)
