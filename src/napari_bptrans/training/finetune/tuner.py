"""Fine-tune's training: stages of the one loop, whose result is blended with the parent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from napari_bptrans.model.catalogue import ModelFile
from napari_bptrans.model.checkpoint import blend_with, load_network, own_weights
from napari_bptrans.model.encoders import first_layers
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.dataset import Example
from napari_bptrans.training.data.batches import Batches
from napari_bptrans.training.distributed import World
from napari_bptrans.training.finetune.presence_calibration import PresenceCalibration
from napari_bptrans.training.loop import Trainer
from napari_bptrans.training.settings import Augmentation, FineTuneSettings, TrainSettings

PASSES = 60  # Over the reviewed scenes. More would only learn them by heart.
BLEND = 0.6  # The new weights' share; the rest is the parent's, against forgetting.
AUGMENTATION = Augmentation(
    colour_exchange=0.3, rotation=0.5, blur=0.2, zoom=(0.7, 1.6), light=0.25
)


@dataclass(frozen=True)
class TrainingStep(Progress):
    """A point of the live plot. ``dice`` is set when held-out frames have just been scored."""

    loss: float | None = None
    dice: float | None = None


class Tuner:
    """Between stages, ``network`` holds the blend. The next goes on from the unblended weights."""

    def __init__(
        self,
        parent: ModelFile,
        settings: FineTuneSettings,
        outlined: Sequence[Example],
        scenes: float,
        world: World,
    ) -> None:
        self.network = load_network(parent)
        self.train = _train_settings(parent, settings)
        self.stage = f"Fine-tuning on {world.device}"
        self._world = world
        self._draws, self._seconds = PASSES * scenes, 60 * settings.minutes
        self._trainer = Trainer(self.network, self.train, world, keep_statistics=True)
        self._parent = self._trained = own_weights(self.network)
        self._calibration = PresenceCalibration(self.network, outlined)
        self._share_done = 0.0

    def learn(
        self, examples: Sequence[Example], weights: Sequence[float], until: float
    ) -> Job[None]:
        """Train until this share of the whole budget is spent."""
        first, share = self._share_done, until - self._share_done
        seed = (self.train.seed + (first > 0)) % 2**32
        train = replace(self.train, epochs=share * self._draws / len(examples), seed=seed)
        batches = Batches(examples, weights, self.network.config, train, AUGMENTATION, self._world)
        self.network.load_state_dict(self._trained, strict=False)
        self._trainer.step = 0
        for loss in self._trainer.losses(batches, share * self._seconds):
            done = round(100 * (first + share * self._trainer.share_done))
            yield TrainingStep(self.stage, done, 100, f"loss {loss:.2f}", loss)
        self._trained, self._share_done = own_weights(self.network), until
        blend_with(self.network, self._parent, 1 - BLEND)
        self._calibration.restore()


def _train_settings(parent: ModelFile, settings: FineTuneSettings) -> TrainSettings:
    inherited = parent.provenance.recipe.get("train", {})
    return TrainSettings(
        batch_size=8,
        sizes=tuple(inherited.get("sizes", [parent.config.size])),
        every_size=False,
        encoder_rate=settings.learning_rate,
        head_rate=settings.learning_rate,
        warmup_steps=5,
        decay=0.7,
        drop_path=0,
        frozen=first_layers(parent.config),
        presence_weight=0.4,
        peak_weight=0.05,
        iou_on_empty=False,
        seed=settings.seed,
    )
