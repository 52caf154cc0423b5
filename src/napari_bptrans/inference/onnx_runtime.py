"""Runs the network on a CPU with ONNX Runtime, and wherever it can without importing torch."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from napari_bptrans.atomic import staged
from napari_bptrans.locations import cache_folder
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.view import crop_resize
from napari_bptrans.model.catalogue import ModelFile
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.progress import Job, Progress

WEIGHT_PREFIX = "network."
_GRAPHS = "onnx-1"  # Raise the number when the same weights would export to another graph.
_KEPT = 8


class OnnxRuntime:
    """Frames run side by side, which keeps cores busier than sharing out one small network."""

    name = "ONNX Runtime"
    batch_size = 1

    def __init__(self, graph: bytes, size: int, threads: int, weights: Path | None = None) -> None:
        """``weights`` is a checkpoint, for a graph that has none of its own."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports home unless told before import.
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.workers = min(threads, 4)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        if weights:
            arrays = _finite_arrays(weights)
            values = [onnxruntime.OrtValue.ortvalue_from_numpy(a) for a in arrays.values()]
            options.add_external_initializers([WEIGHT_PREFIX + key for key in arrays], values)
        self._session: Any = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._size = size

    def infer(
        self, frames: Sequence[np.ndarray], views: Sequence[Box]
    ) -> tuple[np.ndarray, np.ndarray]:
        (frame,), (view,) = frames, views
        logits, presence = self._session.run(
            None, {"pixels": crop_resize(frame, view, self._size)[None]}
        )
        return logits, presence


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _finite_arrays(checkpoint: Path) -> dict[str, np.ndarray]:
    stored = load_file(checkpoint)
    arrays = {key: a.astype(np.float32) for key, a in stored.items() if a.dtype.kind == "f"}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError(checkpoint)
    return arrays


def bundled_graph(config: ModelConfig) -> Path:
    """The package has graphs for ``fast`` and the refiner, which suit their descendants too."""
    shape = astuple(replace(config, threshold=ModelConfig.threshold))
    return (
        Path(__file__).parent / "graphs" / f"{sha256(repr(shape).encode()).hexdigest()[:12]}.onnx"
    )


def load_onnx(model: ModelFile, threads: int) -> Job[OnnxRuntime]:
    size, threads = model.config.size, threads or min(usable_cores(), 8)
    kept = cache_folder() / _GRAPHS / f"{model.sha256}.onnx"
    for path, weights in ((bundled_graph(model.config), model.path), (kept, None)):
        # Absent, damaged or unfit. Exporting loads the checkpoint strictly, and names any fault.
        with suppress(Exception):
            return OnnxRuntime(path.read_bytes(), size, threads, weights)
    yield Progress(f"Preparing {model.name} for this CPU, once")
    from napari_bptrans.inference.onnx_export import export

    graph = export(model).SerializeToString()
    with suppress(OSError):  # Without a cache, it is only made again.
        with staged(kept) as draft:
            draft.write_bytes(graph)
        for stale in sorted(kept.parent.glob("*.onnx"), key=os.path.getatime)[:-_KEPT]:
            stale.unlink()
    return OnnxRuntime(graph, size, threads)
