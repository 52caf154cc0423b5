"""Lets Propagate learn a polyp. Importing this does not load torch."""

from collections.abc import Mapping, Sequence

import numpy as np

from napari_bptrans.inference.checks import Clip, checked_labels
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.pixels import as_rgb
from napari_bptrans.training.data.examples import InMemoryExample, shrink

LEARNT_FRAMES = 6  # More would keep the user waiting, and are Fine-tune's work.


def learn_polyp(
    predictor: Predictor, frames: Clip, masks: Mapping[int, np.ndarray], indices: Sequence[int]
) -> Job[Predictor]:
    """A throwaway copy of the model that has learnt the masks at these indices."""
    examples = []
    for index in indices:
        yield Progress("Learning the polyp")
        image = as_rgb(frames[index])
        labels = checked_labels(masks[index], image.shape[:2])
        examples.append(InMemoryExample(*shrink(image, labels)))
    from napari_bptrans.training.adapting import adapt  # Seconds, the first time.

    return (yield from adapt(predictor, examples))
