"""Pre-trained encoders from the Hugging Face hub: the product's only use of the network."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from napari_bptrans.errors import ModelError
from napari_bptrans.progress import Job, Progress

FILE_NAME = "model.safetensors"
LOCAL_FILE_VARIABLE = "BPTRANS_ENCODER_FILE"


@dataclass(frozen=True)
class HubFile:
    """An encoder's weights on the hub. A hash pins those that shipped models depend on."""

    repository: str
    megabytes: int = 0
    sha256: str = ""


ENCODERS = {
    "mobilenetv3_large_100": HubFile(
        "timm/mobilenetv3_large_100.ra_in1k",
        22,
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    ),
    "vit_small_patch14_dinov2": HubFile(
        "facebook/dinov2-small",
        88,
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
}


def fetch_encoder(source: str) -> Job[Path]:
    """Find weights on this machine, or else announce and download them.

    ``source`` is a hub repository or a file. A repository that is listed in `ENCODERS` has its
    hash checked, also when the file named by ``BPTRANS_ENCODER_FILE`` stands in for it.
    """
    if source.endswith(".safetensors"):
        return Path(source)
    wanted = next((f for f in ENCODERS.values() if f.repository == source), HubFile(source))
    stand_in = os.environ.get(LOCAL_FILE_VARIABLE)
    path = Path(stand_in) if stand_in else (yield from _download(wanted))
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. {_advice(wanted)}") from error
    if wanted.sha256 and digest != wanted.sha256:
        raise ModelError(
            f"{path} is not the encoder of {source}: its SHA-256 differs. {_advice(wanted)}"
        )
    return path


def _download(wanted: HubFile) -> Job[Path]:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # Its environment variable is read only at import, which timm may have done already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        if isinstance(cached := try_to_load_from_cache(wanted.repository, FILE_NAME), str):
            return Path(cached)
        size = f" ({wanted.megabytes} MB)" if wanted.megabytes else ""
        yield Progress(f"Downloading {wanted.repository}{size} from huggingface.co, once")
        return Path(hf_hub_download(wanted.repository, FILE_NAME))
    except Exception as error:  # The hub's HTTP client has failures of its own.
        raise ModelError(
            f"The encoder {wanted.repository} is not on this machine, and could not be downloaded "
            f"({type(error).__name__}). {_advice(wanted)}"
        ) from error


def _advice(wanted: HubFile) -> str:
    return (
        f"Save https://huggingface.co/{wanted.repository}/resolve/main/{FILE_NAME} and set "
        f"{LOCAL_FILE_VARIABLE} to its path, or use the model 'fast', which works offline."
    )
