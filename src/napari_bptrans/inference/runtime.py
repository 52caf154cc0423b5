"""What runs a network, and which runtime a device gets."""

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from napari_bptrans.atomic import staged
from napari_bptrans.inference import onnx_runtime
from napari_bptrans.inference.onnx_runtime import OnnxRuntime, UnfitGraphError
from napari_bptrans.locations import cache_folder
from napari_bptrans.masks.box import Box
from napari_bptrans.model.catalogue import ModelFile
from napari_bptrans.progress import Job, Progress

_CACHE = "onnx-1"  # Raise the number when the same weights would export to another graph.
_CACHED_GRAPHS = 8


class Runtime(Protocol):
    """Runs the network on up to ``batch_size`` frames a call, from up to ``workers`` threads."""

    name: str
    batch_size: int
    workers: int

    def infer(
        self, frames: Sequence[np.ndarray], regions: Sequence[Box]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits B x h x w that cover each region, and B presence logits."""
        ...


def load_runtime(model: ModelFile, device: str, threads: int = 0) -> Job[Runtime]:
    if device == "cpu" and find_spec("onnxruntime"):
        return (yield from _load_onnx(model, threads or min(onnx_runtime.usable_cores(), 8)))
    from napari_bptrans.inference.torch_runtime import TorchRuntime
    from napari_bptrans.model.checkpoint import load_network
    from napari_bptrans.model.encoders import merge_adapters

    network = load_network(model)
    merge_adapters(network)
    return TorchRuntime(network, device)


def _load_onnx(model: ModelFile, threads: int) -> Job[OnnxRuntime]:
    size, cached = model.config.size, cache_folder() / _CACHE / f"{model.sha256}.onnx"
    for path, weights in ((onnx_runtime.bundled_graph(model.config), model.path), (cached, None)):
        # Absent, damaged or unfit. Exporting loads the checkpoint strictly, and names any fault.
        with suppress(OSError, UnfitGraphError):
            return OnnxRuntime(path.read_bytes(), size, threads, weights)
    yield Progress(f"Preparing {model.name} for this CPU, once")
    from napari_bptrans.inference.onnx_export import export

    graph = export(model).SerializeToString()
    with suppress(OSError):  # Without a cache, it is only made again.
        with staged(cached) as draft:
            draft.write_bytes(graph)
        for stale in sorted(cached.parent.glob("*.onnx"), key=os.path.getatime)[:-_CACHED_GRAPHS]:
            stale.unlink()
    return OnnxRuntime(graph, size, threads)
