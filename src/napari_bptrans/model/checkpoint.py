"""Weights into and out of a network. Loading is strict, and never runs a file's code."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save
from torch import Tensor
from torch.nn import functional as F

from napari_bptrans.atomic import staged
from napari_bptrans.errors import ModelError
from napari_bptrans.model import convert
from napari_bptrans.model.catalogue import POLYP_PVT_SUFFIXES, ModelFile, Provenance, metadata
from napari_bptrans.model.network import BPTrans


def _is_pretrained(key: str) -> bool:
    """Whether a weight belongs to the published encoder, and not to an adapter or the head."""
    return key.startswith("encoder.backbone.") and not key.endswith((".down", ".up"))


def own_weights(network: BPTrans) -> dict[str, Tensor]:
    """What a checkpoint holds: everything, less an encoder that only adapters have changed."""
    return {
        key: value.detach().to("cpu", copy=True).contiguous()
        for key, value in network.state_dict().items()
        if not (network.config.adapter_rank and _is_pretrained(key))
    }


def save_checkpoint(
    network: BPTrans, path: Path, provenance: Provenance, *, compact: bool = False
) -> None:
    """``compact`` stores matrices and kernels in 16 bits, which halves the file."""
    weights = {
        key: value.half() if compact and value.ndim > 1 else value
        for key, value in own_weights(network).items()
    }
    with staged(path) as draft:
        draft.write_bytes(save(weights, metadata(network.config, provenance)))


def load_network(model: ModelFile) -> BPTrans:
    """The model's network, on the CPU and in evaluation mode."""
    network = BPTrans(model.config)
    if model.encoder_path is not None:
        load_encoder(network, model.encoder_path)
    load_weights(network, model.path)
    return network.eval()


def load_weights(network: BPTrans, path: Path) -> None:
    """Fill a network from a checkpoint of its shape."""
    is_polyp_pvt = path.suffix.lower() in POLYP_PVT_SUFFIXES
    state = convert.read_polyp_pvt(path) if is_polyp_pvt else convert.read_safetensors(path)
    _load(network, state, own_weights(network), path)


def blend_with(network: BPTrans, weights: Mapping[str, Tensor], share: float) -> None:
    """Move a network ``share`` of the way back to weights that it was trained from."""
    for key, value in network.state_dict().items():
        if key in weights and value.is_floating_point():
            value.lerp_(weights[key].to(value), share)


def load_encoder(network: BPTrans, path: Path) -> None:
    """Fill the encoder with pre-trained weights."""
    expected = {key: value for key, value in network.state_dict().items() if _is_pretrained(key)}
    state = convert.read_encoder(path, network)
    first = next(iter(expected))
    if network.config.prompts and first in state:  # The first layer starts blind to prompts.
        state[first] = F.pad(state[first], (0, 0, 0, 0, 0, network.config.channels - 3))
    _load(network, state, expected, path)


def _load(
    network: BPTrans, state: Mapping[str, Tensor], expected: Mapping[str, Tensor], path: Path
) -> None:
    shared = [key for key in state if key in expected]
    faults = {
        "missing": [key for key in expected if key not in state],
        "unknown": [key for key in state if key not in expected],
        "of another shape": [key for key in shared if state[key].shape != expected[key].shape],
        "not finite": [key for key in shared if not state[key].isfinite().all()],
    }
    found = [f"{len(keys)} {fault} (first: {keys[0]})" for fault, keys in faults.items() if keys]
    if found:
        raise ModelError(
            f"The weights in {path} do not fit a {network.config.encoder} network: "
            f"{'; '.join(found)}. Choose another file."
        )
    network.load_state_dict(state, strict=False)  # Checked above; the rest comes from elsewhere.
