"""Finds a model's file and reads what it says of itself. Importing this does not load torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from napari_bptrans import paths
from napari_bptrans.errors import ModelError, SettingsError
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.hub import ENCODERS, fetch_encoder
from napari_bptrans.progress import Job

FORMAT_VERSION = 3  # Formats 1 and 2 read as they are: they only lack keys of the config.
BUNDLED = ("fast", "accurate")
POLYP_PVT_SUFFIXES = (".pth", ".pt")
_WEIGHTS = Path(__file__).parent / "weights"
_METADATA_KEY = "bptrans"


@dataclass(frozen=True)
class Provenance:
    """What made a model: the recipe's settings, and the weights that it started from."""

    recipe: dict[str, Any] = field(default_factory=dict)
    parent: str = ""


@dataclass(frozen=True)
class ModelFile:
    """A model on disk. ``encoder_path`` is set where the file holds only adapters and a head."""

    name: str
    path: Path
    sha256: str
    config: ModelConfig
    provenance: Provenance
    encoder_path: Path | None = None

    @property
    def identity(self) -> str:
        """Recorded with each mask; it changes whenever the weights do."""
        return f"{self.name}@{self.sha256[:12]}"


def metadata(config: ModelConfig, provenance: Provenance) -> dict[str, str]:
    record = {"format": FORMAT_VERSION, "config": asdict(config), **asdict(provenance)}
    return {_METADATA_KEY: json.dumps(record)}


def find_model(model: str | Path) -> Job[ModelFile]:
    """Resolve a bundled model's name or a checkpoint's path, fetching its encoder if need be."""
    found = yield from _find(model)
    if found.config.prompts:
        raise ModelError(f"{model} is a refiner, which needs clicks. Choose a model that segments.")
    return found


def find_refiner() -> Job[ModelFile]:
    return _find(_WEIGHTS / "refiner.safetensors")


def _find(model: str | Path) -> Job[ModelFile]:
    path = _WEIGHTS / f"{model}.safetensors" if model in BUNDLED else Path(model).expanduser()
    if model == "paper" and not paths.is_file(path):
        raise ModelError(
            "The model 'paper' comes untrained. Give the path of a Polyp-PVT checkpoint, or of "
            "the one that 'bptrans train recipes/paper.toml' makes from timm/pvt_v2_b2.in1k."
        )
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(
            f"Cannot read the model {model}: {error.strerror}. "
            f"Choose {', '.join(BUNDLED)} or the path of a checkpoint."
        ) from error
    if path.suffix.lower() in POLYP_PVT_SUFFIXES:
        config, provenance = ModelConfig(gate=False), Provenance(parent="Polyp-PVT")
    else:
        config, provenance = _read_metadata(path)
    encoder_path = None
    if config.adapter_rank:
        encoder_path = yield from fetch_encoder(adapted_encoder(config))
    return ModelFile(path.stem, path, digest, config, provenance, encoder_path)


def adapted_encoder(config: ModelConfig) -> str:
    """The hub repository that a model with adapters rests on."""
    if config.encoder not in ENCODERS:
        raise ModelError(
            f"Adapters need an encoder with pinned weights, and {config.encoder} has none. "
            "Use vit_small_patch14_dinov2, or adapter_rank = 0."
        )
    return ENCODERS[config.encoder].repository


def _read_metadata(path: Path) -> tuple[ModelConfig, Provenance]:
    try:
        with safe_open(path, "numpy") as file:
            record = json.loads(file.metadata()[_METADATA_KEY])
        if record["format"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has checkpoint format {record['format']}, from a newer napari-bptrans. "
                "Upgrade to open it."
            )
        return ModelConfig(**record["config"]), Provenance(record["recipe"], record["parent"])
    except (SafetensorError, SettingsError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path} is damaged or is not a BP-Trans checkpoint ({error}). "
            "Copy it again, or choose another model."
        ) from error
