"""Runs the network on a CPU with ONNX Runtime. Once it is exported, torch is not needed."""

import logging
import os
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from napari_bptrans.atomic import staged
from napari_bptrans.locations import cache_folder
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.view import squash
from napari_bptrans.model.catalogue import ModelFile
from napari_bptrans.progress import Job, Progress

_GRAPHS = "onnx-1"  # Raise the number when the same weights would export to another graph.
_KEPT = 8
_EXPORTING = threading.Lock()  # torch's exporter changes global state.


class OnnxRuntime:
    """Frames run side by side, which keeps cores busier than sharing out one small network."""

    name = "ONNX Runtime"
    batch_size = 1

    def __init__(self, graph: bytes, size: int, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports home unless told before import.
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.workers = min(threads, 4)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        self._session: Any = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._size = size

    def infer(
        self, frames: Sequence[np.ndarray], views: Sequence[Box]
    ) -> tuple[np.ndarray, np.ndarray]:
        (frame,), (view,) = frames, views
        logits, presence = self._session.run(
            None, {"pixels": squash(frame, view, self._size)[None]}
        )
        return logits, presence


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def load_onnx(model: ModelFile, threads: int) -> Job[OnnxRuntime]:
    kept = cache_folder() / _GRAPHS / f"{model.sha256}.onnx"
    threads = threads or min(usable_cores(), 8)
    with suppress(Exception):  # Absent, damaged or too new for this runtime: export it again.
        return OnnxRuntime(kept.read_bytes(), model.config.size, threads)
    yield Progress(f"Preparing {model.name} for this CPU, once")
    graph = _export(model)
    with suppress(OSError):  # Without a cache, it is only made again.
        with staged(kept) as draft:
            draft.write_bytes(graph)
        for stale in sorted(kept.parent.glob("*.onnx"), key=os.path.getatime)[:-_KEPT]:
            stale.unlink()
    return OnnxRuntime(graph, model.config.size, threads)


def _export(model: ModelFile) -> bytes:
    import torch

    from napari_bptrans.inference.torch_runtime import Predictor
    from napari_bptrans.model.checkpoint import load_network
    from napari_bptrans.model.encoders import merge_adapters

    network = load_network(model)
    merge_adapters(network)
    pixels = torch.zeros(1, model.config.size, model.config.size, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with _EXPORTING, warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            Predictor(network).eval(), (pixels,), input_names=["pixels"], verbose=False
        )
    assert program is not None
    return program.model_proto.SerializeToString()
