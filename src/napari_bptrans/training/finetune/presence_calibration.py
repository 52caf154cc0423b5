"""Keeps a fine-tuned network as unready to see a polyp in bare wall as its parent was.

Learning from polyps raises the presence score of every frame. The rise is measured on the same
frames with their polyps erased, which are never trained on, and taken off again.
"""

from collections.abc import Sequence

import numpy as np
import torch

from napari_bptrans.masks.view import view_of
from napari_bptrans.model.network import BPTrans, normalise
from napari_bptrans.training.data.augment import crop_resize_pair
from napari_bptrans.training.data.erasing import erase_polyps
from napari_bptrans.training.data.examples import InMemoryExample, evenly_spaced

_PROBES = 32


class PresenceCalibration:
    """Make it before training, and call `restore` after."""

    def __init__(self, network: BPTrans, train_frames: Sequence[InMemoryExample]) -> None:
        self._network = network
        self._probes: list[np.ndarray] = []
        config, polyps = network.config, [x for x in train_frames if x.mask.any()]
        if config.presence:
            for example in evenly_spaced(polyps, _PROBES):
                view = view_of(example.image, crop=config.crop_to_view)
                if erased := erase_polyps(*crop_resize_pair(*example.read(), view, config.size)):
                    self._probes.append(np.asarray(erased))
        self._before = self.scores()

    @torch.no_grad()
    def scores(self) -> np.ndarray:
        """The presence logit of each erased frame."""
        network, device = self._network.eval(), self._network.cfm_out.weight.device
        frames = (torch.tensor(p, device=device).permute(2, 0, 1)[None] for p in self._probes)
        return np.array([network(normalise(frame)).presence.item() for frame in frames])

    def restore(self) -> None:
        if self._probes and self._network.presence is not None:
            self._network.presence.bias.data -= max((self.scores() - self._before).mean(), 0)
