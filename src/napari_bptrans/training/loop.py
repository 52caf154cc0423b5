"""The one training loop."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

from napari_bptrans.atomic import staged
from napari_bptrans.errors import BPTransError, SettingsError, TrainingError
from napari_bptrans.model.checkpoint import own_weights
from napari_bptrans.model.network import BPTrans, normalise
from napari_bptrans.training.batches import Batch, Batches
from napari_bptrans.training.losses import total_loss
from napari_bptrans.training.settings import TrainSettings


def rate_factor(step: int, steps: int, settings: TrainSettings) -> float:
    """The share of the full learning rate at a step. It is set anew each time, never compounded."""
    rising = (step + 1) / (settings.warmup_steps + 1)
    falling = (1 - step / steps) / settings.decay if settings.decay else 1.0
    return min(rising, falling, 1.0)


class Trainer:
    """Trains a network in place, a step at a time. `save` and `restore` carry a run over a kill."""

    def __init__(self, network: BPTrans, settings: TrainSettings, device: str) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.step = 0
        self._settings = settings
        self._device = torch.device(device)
        self._frozen = [self._part(name).requires_grad_(False) for name in settings.frozen]
        encoder = set(network.encoder.backbone.parameters())
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimiser = torch.optim.AdamW(
            [
                {"params": [p for p in trained if p in encoder], "full": settings.encoder_rate},
                {"params": [p for p in trained if p not in encoder], "full": settings.head_rate},
            ],
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._mixed = self._device.type == "cuda"
        brain_float = self._mixed and torch.cuda.is_bf16_supported(including_emulation=False)
        self._half = torch.bfloat16 if brain_float else torch.float16
        self._scaler = torch.amp.GradScaler("cuda", enabled=self._mixed and not brain_float)

    def _part(self, name: str) -> nn.Module:
        try:
            return self.network.encoder.backbone.get_submodule(name)
        except AttributeError as error:
            raise SettingsError(
                f"frozen names {name!r}, which {self.network.config.encoder} does not have. "
                "Use the module names that timm prints for it."
            ) from error

    def losses(self, batches: Batches) -> Iterator[float]:
        """Train on the batches that remain, and yield each step's loss."""
        # On a CPU, workers would only take cores from the network.
        workers = 0 if self._device.type == "cpu" else min((os.cpu_count() or 1) - 1, 12)
        loader = DataLoader(
            batches,
            batch_size=None,
            sampler=range(self.step, len(batches)),
            num_workers=workers,
            pin_memory=self._mixed,
        )
        for batch in loader:
            if isinstance(batch, BPTransError):
                raise batch
            factor = rate_factor(self.step, len(batches), self._settings)
            loss = self._learn(Batch(*(t.to(self._device, non_blocking=True) for t in batch)), factor)
            self.step += 1
            yield loss

    def _learn(self, batch: Batch, factor: float) -> float:
        torch.manual_seed(self._settings.seed << 32 | self.step)  # For stochastic depth.
        self.network.train()
        for part in self._frozen:
            part.eval()
        for group in self._optimiser.param_groups:
            group["lr"] = group["full"] * factor
        self._optimiser.zero_grad()
        with torch.autocast("cuda", self._half, enabled=self._mixed):
            outputs = self.network(normalise(batch.pixels))
        loss = total_loss(outputs, batch, self._settings)
        self._scaler.scale(loss).backward()
        if not math.isfinite(value := loss.item()):
            raise TrainingError(
                f"The loss is not finite at step {self.step + 1}. Lower the learning rates."
            )
        self._scaler.unscale_(self._optimiser)
        nn.utils.clip_grad_value_(self.network.parameters(), self._settings.clip)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return value

    def save(self, path: Path, run: str) -> None:
        """Store all that `restore` needs. ``run`` describes the settings and the data."""
        state = {
            "run": run,
            "step": self.step,
            "weights": own_weights(self.network),
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
        }
        with staged(path) as draft:
            torch.save(state, draft)

    def restore(self, path: Path, run: str) -> None:
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged pickle fails in many ways.
            raise TrainingError(f"{path} is damaged. Delete it to start again.") from error
        if state["run"] != run:
            raise TrainingError(
                f"{path} belongs to a run with other settings or data. "
                "Choose another output folder, or delete the file to start again."
            )
        self.step = state["step"]
        self.network.load_state_dict(own_weights(self.network) | state["weights"], strict=False)
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
