"""Runs the network on a CPU with ONNX Runtime, and wherever it can without importing torch."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from napari_bptrans.errors import ModelError
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.view import crop_resize
from napari_bptrans.model.config import ModelConfig

WEIGHT_PREFIX = "network."


class UnfitGraphError(ModelError):
    """A graph is damaged, or the weights that it was given do not fit it."""


class OnnxRuntime:
    """Frames run side by side, which keeps cores busier than sharing out one small network."""

    name = "ONNX Runtime"
    batch_size = 1

    def __init__(self, graph: bytes, size: int, threads: int, weights: Path | None = None) -> None:
        """``weights`` is a checkpoint, for a graph that has none of its own."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports home unless told before import.
        import onnxruntime
        from onnxruntime.capi import onnxruntime_pybind11_state as ort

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
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except (ort.Fail, ort.InvalidArgument, ort.InvalidGraph, ort.InvalidProtobuf) as error:
            raise UnfitGraphError(f"ONNX Runtime cannot load this model: {error}") from error
        self._size = size

    def infer(
        self, frames: Sequence[np.ndarray], regions: Sequence[Box]
    ) -> tuple[np.ndarray, np.ndarray]:
        (frame,), (region,) = frames, regions
        pixels = crop_resize(frame, region, self._size)[None]
        logits, presence = self._session.run(None, {"pixels": pixels})
        return logits, presence


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _finite_arrays(checkpoint: Path) -> dict[str, np.ndarray]:
    try:
        stored = load_file(checkpoint)
    except (SafetensorError, TypeError) as error:  # NumPy has no bfloat16.
        raise UnfitGraphError(f"NumPy cannot read {checkpoint}.") from error
    arrays = {key: a.astype(np.float32) for key, a in stored.items() if a.dtype.kind == "f"}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UnfitGraphError(f"{checkpoint} holds weights that are not finite.")
    return arrays


def bundled_graph(config: ModelConfig) -> Path:
    """The package has graphs for ``fast`` and the refiner, which suit their descendants too."""
    # Only what differs from the defaults, so that a new key of the config renames no graph.
    changed = asdict(config).items() - asdict(ModelConfig(threshold=config.threshold)).items()
    digest = sha256(repr(sorted(changed)).encode()).hexdigest()
    return Path(__file__).parent / "graphs" / f"{digest[:12]}.onnx"
