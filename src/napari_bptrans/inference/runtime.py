"""What runs a network, and which runtime a device gets."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from napari_bptrans.inference.onnx_runtime import load_onnx
from napari_bptrans.masks.box import Box
from napari_bptrans.model.catalogue import ModelFile
from napari_bptrans.progress import Job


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


def load_runtime(model: ModelFile, device: str, threads: int = 0) -> Job[Runtime]:
    if device == "cpu" and find_spec("onnxruntime"):
        return (yield from load_onnx(model, threads))
    from napari_bptrans.inference.torch_runtime import TorchRuntime
    from napari_bptrans.model.checkpoint import load_network
    from napari_bptrans.model.encoders import merge_adapters

    network = load_network(model)
    merge_adapters(network)
    return TorchRuntime(network, device)
