"""How the loop trains. The defaults are the paper's. Importing this does not load torch."""

from dataclasses import dataclass
from pathlib import Path

from napari_bptrans.errors import SettingsError
from napari_bptrans.model.config import check_input_size


def require(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise SettingsError(f"{name} is {value}; use a value from {low:g} to {high:g}.")


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random changes to each training frame. Flips, each at one half, are always on.

    Attributes
    ----------
    colour_exchange, rotation, blur, sharpen, noise
        The chance of each.
    mosaic
        The chance of four frames at half size in place of one, which teaches small polyps.
    erase
        The chance that a frame's polyps are painted out, which teaches "no polyp".
    old_scope
        The chance that a frame is made soft, dull, dark and interlaced.
    paste
        The chance that a frame's polyp is shrunk and pasted onto a frame of normal bowel.
    zoom
        The least and the greatest magnification; the frame is also shifted at random.
    light
        Strength of random gamma and brightness.
    """

    colour_exchange: float = 1.0
    rotation: float = 1.0
    blur: float = 0.1
    zoom: tuple[float, float] = (1.0, 1.0)
    light: float = 0.0
    sharpen: float = 0.0
    noise: float = 0.0
    mosaic: float = 0.0
    erase: float = 0.0
    old_scope: float = 0.0
    paste: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "zoom":
                require(name, value, 0, 1)
        require("The least zoom", self.zoom[0], 0.1, self.zoom[1])
        require("The greatest zoom", self.zoom[1], 0.1, 10)


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """The optimiser, its schedule and the loss.

    Attributes
    ----------
    epochs
        An epoch draws as many frames as there are.
    sizes
        Input sizes. With ``every_size`` each batch is used at all of them, else at a random one.
    encoder_rate, head_rate
        AdamW's learning rates, for the encoder with its adapters and for the rest.
    warmup_steps, decay
        The rates rise over the first steps, and fall to zero over this last share of the run.
    clip
        The limit on each element of a gradient.
    frozen
        Parts of the timm encoder that keep their pre-trained weights and statistics.
    peak_weight
        Weight of a BCE on the mask's highest logit. A small false alarm costs little without it.
    iou_on_empty
        Apply the IoU term to frames with no polyp too.
    teacher_share, feature_weight
        With a teacher: its share of each target, and the weight of matching its features.
    """

    epochs: float = 120.0
    batch_size: int = 8
    sizes: tuple[int, ...] = (256, 352, 448)
    every_size: bool = True
    encoder_rate: float = 1e-4
    head_rate: float = 1e-4
    weight_decay: float = 1e-4
    warmup_steps: int = 0
    decay: float = 0.0
    clip: float = 0.5
    drop_path: float = 0.1
    frozen: tuple[str, ...] = ()
    gate_weight: float = 1.0
    presence_weight: float = 0.3
    peak_weight: float = 0.0
    iou_on_empty: bool = True
    teacher_share: float = 0.5
    feature_weight: float = 2.0
    seed: int = 0

    def __post_init__(self) -> None:
        require("epochs", self.epochs, 1e-6, 1e6)
        require("batch_size", self.batch_size, 1, 4096)
        require("The number of sizes", len(self.sizes), 1, 16)
        require("seed", self.seed, 0, 2**32 - 1)
        require("warmup_steps", self.warmup_steps, 0, 1e9)
        require("clip", self.clip, 1e-6, 1e6)
        require("drop_path", self.drop_path, 0, 0.9)
        for name in ("encoder_rate", "head_rate", "weight_decay", "decay", "teacher_share"):
            require(name, getattr(self, name), 0, 1)
        for name in ("gate_weight", "presence_weight", "peak_weight", "feature_weight"):
            require(name, getattr(self, name), 0, 100)
        for size in self.sizes:
            check_input_size(size)


@dataclass(frozen=True, kw_only=True)
class FineTuneSettings:
    """What the Fine-tune panel and ``bptrans finetune`` share.

    Attributes
    ----------
    model
        The parent; None is the project's active model.
    minutes
        The time budget for training. It ends sooner once it has gone over the frames often enough.
    validate
        A dataset to judge on, in place of frames held out of the project.
    """

    model: str | None = None
    device: str = "auto"
    minutes: float = 3.0
    validate: Path | None = None
    learning_rate: float = 4e-4
    seed: int = 0

    def __post_init__(self) -> None:
        require("minutes", self.minutes, 0.01, 1440)
        require("The learning rate", self.learning_rate, 1e-9, 1)
        require("seed", self.seed, 0, 2**32 - 1)
