"""Keeps a fine-tuned network as unready to see a polyp in bare wall as its parent was.

Learning from polyps raises the presence score of every frame, also in videos unlike the project's
own empty frames. The rise is measured on the wall beside the user's polyps, which is never trained
on as "no polyp", and taken off again.
"""

from collections.abc import Sequence

import numpy as np
import torch

from napari_bptrans.masks.view import crop_resize
from napari_bptrans.model.network import BPTrans, normalise
from napari_bptrans.sources.dataset import Example
from napari_bptrans.training.data.examples import evenly_spaced
from napari_bptrans.training.data.wall import wall_beside

_PROBES = 32
_QUANTILE = 0.75  # False alarms come from the frames that rose most.


class PresenceCalibration:
    """Make it before training, and call `restore` after."""

    def __init__(self, network: BPTrans, outlined: Sequence[Example]) -> None:
        self._network = network
        self._probes: list[np.ndarray] = []
        for example in evenly_spaced(outlined, _PROBES) if network.config.presence else ():
            image, mask = example.read()
            if wall := wall_beside(image, mask):
                self._probes.append(crop_resize(image, wall, network.config.size))
        self._before = self.scores()

    @torch.no_grad()
    def scores(self) -> np.ndarray:
        """The presence logit of each piece of wall."""
        network, device = self._network.eval(), self._network.cfm_out.weight.device
        frames = (torch.tensor(p, device=device).permute(2, 0, 1)[None] for p in self._probes)
        return np.array([network(normalise(frame)).presence.item() for frame in frames])

    def restore(self) -> None:
        if self._probes and self._network.presence is not None:
            rise = np.quantile(self.scores() - self._before, _QUANTILE)
            self._network.presence.bias.data -= max(float(rise), 0)
