"""The one training loop."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from napari_bptrans.atomic import staged
from napari_bptrans.errors import BPTransError, DeviceError, SettingsError, TrainingError
from napari_bptrans.inference.onnx_runtime import usable_cores
from napari_bptrans.inference.prefetch import prefetch
from napari_bptrans.model.checkpoint import own_weights
from napari_bptrans.model.network import BPTrans, normalise
from napari_bptrans.training.data.batches import Batch, Batches
from napari_bptrans.training.distillation import Student, soft_targets
from napari_bptrans.training.distributed import World
from napari_bptrans.training.losses import total_loss
from napari_bptrans.training.precision import half_type, mixed_precision
from napari_bptrans.training.settings import TrainSettings

_MAX_WORKERS = 12


def rate_factor(step: int, share_done: float, settings: TrainSettings) -> float:
    """The share of the full learning rate. It is set anew at each step, never compounded."""
    rising = (step + 1) / (settings.warmup_steps + 1)
    falling = (1 - share_done) / settings.decay if settings.decay else 1.0
    return min(rising, falling, 1.0)


def load_batches(batches: Batches, first: int, world: World) -> Iterable[Batch | BPTransError]:
    """The batches from step ``first`` on, made ahead on the cores that a GPU leaves free."""
    steps = range(first, len(batches))
    workers = min(usable_cores() // world.size - 1, _MAX_WORKERS)
    if workers < 1 or not world.device.startswith("cuda"):
        return map(batches.__getitem__, steps)
    if not batches.reads_datasets:  # A process would import torch anew, and open the project.
        return prefetch(batches.__getitem__, steps, workers)
    return DataLoader(batches, batch_size=None, sampler=steps, num_workers=workers, pin_memory=True)


class Trainer:
    """Trains a network in place, a step at a time. `save` and `restore` carry a run over a kill.

    With ``keep_statistics``, batch norm keeps its statistics, which a few frames would spoil.
    A ``teacher`` is distilled into the network.
    """

    def __init__(
        self,
        network: BPTrans,
        settings: TrainSettings,
        world: World,
        *,
        keep_statistics: bool = False,
        teacher: BPTrans | None = None,
    ) -> None:
        self.network = network
        self._teacher = teacher
        self._learner = network if teacher is None else Student(network, teacher)
        for module in filter(None, (self._learner, teacher)):
            module.to(world.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.step = 0
        self.share_done = 0.0
        self._settings = settings
        self._world = world
        self._device = torch.device(world.device)
        self._micro_batch = settings.batch_size
        self._frozen = [self._submodule(name).requires_grad_(False) for name in settings.frozen]
        if keep_statistics:
            self._frozen += [part for part in network.modules() if isinstance(part, nn.BatchNorm2d)]
        self._parallel = None
        if world.size > 1:
            self._parallel = DistributedDataParallel(self._learner, broadcast_buffers=False)
        encoder = set(network.encoder.backbone.parameters())
        trained = [p for p in self._learner.parameters() if p.requires_grad]
        self._optimiser = torch.optim.AdamW(
            [
                {"params": [p for p in trained if p in encoder], "full": settings.encoder_rate},
                {"params": [p for p in trained if p not in encoder], "full": settings.head_rate},
            ],
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._half = half_type(self._device)
        self._scaler = torch.amp.GradScaler("cuda", enabled=self._half == torch.float16)

    def _submodule(self, name: str) -> nn.Module:
        try:
            return self.network.encoder.backbone.get_submodule(name)
        except AttributeError as error:
            raise SettingsError(
                f"frozen names {name!r}, which {self.network.config.encoder} does not have. "
                "Use the module names that timm prints for it."
            ) from error

    def losses(self, batches: Batches, seconds: float = math.inf) -> Iterator[float]:
        """Train on the batches that remain, and yield each step's loss.

        If time runs short, the schedule speeds up so that it still ends within ``seconds``.
        """
        started = None  # Not before the first batch, since starting a loader can take seconds.
        for batch in load_batches(batches, self.step, self._world):
            if isinstance(batch, BPTransError):
                raise batch
            if started is None:
                started, spent = time.monotonic(), 0.0
            else:
                spent = self._world.broadcast((time.monotonic() - started) / seconds)
            self.share_done = max(self.step / len(batches), spent)
            if self.share_done >= 1:
                return
            yield self._train_step(Batch(*(t.to(self._device, non_blocking=True) for t in batch)))

    def _train_step(self, batch: Batch) -> float:
        # For stochastic depth. Torch's generator keeps only 32 bits of a seed.
        seed = self._settings.seed + 1009 * self._world.rank
        torch.manual_seed((self.step + 1_000_003 * seed) % 2**32)
        self.network.train()
        for part in self._frozen:
            part.eval()
        for group in self._optimiser.param_groups:
            group["lr"] = group["full"] * rate_factor(self.step, self.share_done, self._settings)
        while (loss := self._try_gradients(batch)) is None:
            self._micro_batch //= 2
        if not math.isfinite(loss):
            raise TrainingError(
                f"The loss is not finite at step {self.step + 1}, so no model was made. "
                "Lower the learning rate."
            )
        self._scaler.unscale_(self._optimiser)
        nn.utils.clip_grad_value_(self._learner.parameters(), self._settings.clip)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.step += 1
        return loss

    def _try_gradients(self, batch: Batch) -> float | None:
        """Sum the batch's gradients over parts that fit in memory. None asks for smaller parts."""
        self._optimiser.zero_grad()
        pieces = (tensor.split(self._micro_batch) for tensor in batch)
        parts = [Batch(*part) for part in zip(*pieces, strict=True)]
        total = 0.0
        try:
            for part in parts:
                is_last = part is parts[-1]
                with nullcontext() if is_last or not self._parallel else self._parallel.no_sync():
                    loss = self._loss(part) * len(part.pixels) / len(batch.pixels)
                    self._scaler.scale(loss).backward()
                total += loss.item()
        except torch.OutOfMemoryError as error:
            if self._micro_batch == 1:
                raise DeviceError(
                    f"{self._device} has no memory left to train on one frame. "
                    "Close other programs that use it, or choose the device cpu."
                ) from error
            return None
        return total

    def _loss(self, batch: Batch) -> Tensor:
        images, taught = normalise(batch.pixels), None
        with mixed_precision(self._device, self._half):
            if self._teacher is not None:
                taught = soft_targets(self._teacher, images, self.network.config.size)
            outputs = (self._parallel or self._learner)(images)
        return total_loss(outputs, batch, self._settings, taught)

    def save(self, path: Path, run: str) -> None:
        """Store all that `restore` needs. ``run`` describes the settings and the data."""
        state = {
            "run": run,
            "step": self.step,
            "weights": own_weights(self.network),
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
        }
        if isinstance(self._learner, Student):
            state["projection"] = self._learner.projection.state_dict()
        with staged(path) as draft:
            torch.save(state, draft)

    def restore(self, path: Path, run: str) -> None:
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except PermissionError as error:
            raise TrainingError(f"Cannot read {path}. Check its permissions.") from error
        except Exception as error:  # A damaged pickle fails in many ways.
            raise TrainingError(f"{path} is damaged. Delete it to start again.") from error
        if state["run"] != run:
            raise TrainingError(
                f"{path} belongs to a run with other settings or data. "
                "Choose another output folder, or delete the file to start again."
            )
        self.step = state["step"]
        self.network.load_state_dict(own_weights(self.network) | state["weights"], strict=False)
        if isinstance(self._learner, Student):
            self._learner.projection.load_state_dict(state["projection"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
