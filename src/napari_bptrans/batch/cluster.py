"""Labelling on dask.distributed. Workers decode and infer; only the coordinator writes."""

import functools
import itertools
import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from napari_bptrans.batch.engine import FrameChunk, FrameResult, LocalEngine
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.errors import DeviceError, ModelError, SettingsError
from napari_bptrans.inference.devices import resolve_device
from napari_bptrans.inference.onnx_runtime import usable_cores
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.settings import OperatingPoint, SegmenterSettings
from napari_bptrans.model.catalogue import BUNDLED, find_model
from napari_bptrans.progress import Job, Progress, count, finish

try:
    import distributed
except ImportError as error:
    raise SettingsError(
        "--workers and --scheduler need dask. Install napari-bptrans with its 'cluster' extra."
    ) from error

TASK_FRAMES = 500  # A task begins with a seek, which can cost 250 frames of decoding.
_STILL_COST = 10  # A still needs no seek, so tasks of stills can be shorter.
_TASKS_A_WORKER = 2
_WAIT_SECONDS = 120


def start_cluster(settings: BatchSettings, stack: ExitStack) -> Job[ClusterEngine]:
    """Start or join a cluster, which ``stack`` will close."""
    model = yield from find_model(settings.segmenter.model)
    segmenter = settings.segmenter
    if segmenter.model not in BUNDLED:
        segmenter = replace(segmenter, model=str(model.path.resolve()))
    address: Any = settings.scheduler
    threads = 0
    if settings.workers:
        if resolve_device(segmenter.device) == "cpu":
            yield from Predictor.load_job(segmenter)  # Export once, and not in every worker.
        yield Progress(f"Starting {count(settings.workers, 'worker')}")
        threads = max(usable_cores() // settings.workers, 1)
        address = stack.enter_context(_local_cluster(settings.workers))
    try:
        client = stack.enter_context(distributed.Client(address))
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise DeviceError(
            f"Cannot join the scheduler at {address}: {error}. Check its address and TLS settings."
        ) from error
    point = OperatingPoint(model.identity, model.config.threshold, segmenter.sensitivity)
    return ClusterEngine(client, segmenter, point, threads)


def _local_cluster(workers: int) -> Any:
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=None,
        silence_logs=logging.CRITICAL,
    )


@dataclass(frozen=True)
class ClusterEngine:
    client: Any
    settings: SegmenterSettings
    operating_point: OperatingPoint
    threads: int

    @property
    def where(self) -> str:
        return count(len(self.client.nthreads()), "worker")

    def predict(self, chunks: Iterable[FrameChunk]) -> Generator[FrameResult | None]:
        """Keeps a few tasks a worker in flight. Dask runs a lost worker's tasks again."""
        tasks, origin = _tasks(chunks), self.operating_point.origin
        running: set[Any] = set()
        while True:
            room = _TASKS_A_WORKER * self._worker_count() - len(running)
            for task in itertools.islice(tasks, max(room, 0)):
                work = functools.partial(_work, self.settings, origin, self.threads, task)
                running.add(self.client.submit(work, pure=False))
            if not running:
                return
            try:
                done, running = distributed.wait(running, 0.5, return_when="FIRST_COMPLETED")
                for future in done:
                    yield from future.result()
            except TimeoutError:
                yield None
            except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
                raise _lost(error) from error

    def _worker_count(self) -> int:
        try:
            self.client.wait_for_workers(1, _WAIT_SECONDS)
            return max(len(self.client.nthreads()), 1)
        except OSError as error:
            raise _lost(error) from error


def _lost(error: BaseException) -> DeviceError:
    return DeviceError(
        f"The cluster has stopped working: {error}. "
        "Finished frames are saved; check the workers' logs and run the same command again."
    )


def _tasks(chunks: Iterable[FrameChunk]) -> Iterator[list[FrameChunk]]:
    task: list[FrameChunk] = []
    cost = 0
    for source, frames in chunks:
        for start in range(0, len(frames), TASK_FRAMES):
            task.append(FrameChunk(source, frames[start : start + TASK_FRAMES]))
            cost += max(len(task[-1].frames), _STILL_COST)
            if cost >= TASK_FRAMES // 2:
                yield task
                task, cost = [], 0
    if task:
        yield task


@functools.lru_cache(maxsize=1)
def _worker_segmenter(settings: SegmenterSettings, origin: str, threads: int) -> Predictor:
    """Loaded once in each worker. Workers named 0, 1, ... take a machine's GPUs in turn."""
    name = str(distributed.get_worker().name)
    if ":" not in settings.device and name.isdigit() and "cuda" in resolve_device(settings.device):
        import torch

        settings = replace(settings, device=f"cuda:{int(name) % torch.cuda.device_count()}")
    segmenter = finish(Predictor.load_job(settings, threads=threads))
    if segmenter.origin != origin:
        raise ModelError(
            f"Worker {name} has the model {segmenter.origin}, not {origin}. "
            "Install the same version everywhere, and keep checkpoints on shared storage."
        )
    return segmenter


def _work(
    settings: SegmenterSettings, origin: str, threads: int, task: list[FrameChunk]
) -> list[FrameResult]:
    return list(LocalEngine(_worker_segmenter(settings, origin, threads)).predict(task))
