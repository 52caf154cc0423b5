"""Other projects' weights, renamed to fit our network. Nothing is dropped silently."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from napari_bptrans.errors import ModelError
from napari_bptrans.model.network import BPTrans

_POLYP_PVT = [
    (r"^backbone\.patch_embed1\.", "backbone.patch_embed."),
    *((rf"^backbone\.patch_embed{i + 1}\.", f"backbone.stages_{i}.downsample.") for i in (1, 2, 3)),
    *((rf"^backbone\.block{i + 1}\.", f"backbone.stages_{i}.blocks.") for i in range(4)),
    *((rf"^backbone\.norm{i + 1}\.", f"backbone.stages_{i}.norm.") for i in range(4)),
    (r"\.dwconv\.dwconv\.", ".dwconv."),
    (r"^backbone\.", "encoder.backbone."),
    (r"^Translayer2_0\.", "cim.reduce."),
    *((rf"^Translayer{i + 2}_1\.", f"cfm.reduce.{i}.") for i in range(3)),
    *((rf"^CFM\.conv_upsample{i + 1}\.", f"cfm.lift.{i}.") for i in range(5)),
    (r"^CFM\.conv_concat2\.", "cfm.merge3."),
    (r"^CFM\.conv_concat3\.", "cfm.merge2."),
    (r"^CFM\.conv4\.", "cfm.out."),
    (r"^ca\.fc1\.", "cim.squeeze."),
    (r"^ca\.fc2\.", "cim.excite."),
    (r"^sa\.conv1\.", "cim.spatial."),
    (r"^SAM\.conv_state\.", "sam.state."),
    (r"^SAM\.conv_proj\.", "sam.projection."),
    (r"^SAM\.gcn\.conv1\.", "sam.mix_nodes."),
    (r"^SAM\.gcn\.conv2\.", "sam.mix_channels."),
    (r"^SAM\.conv_extend\.", "sam.extend."),
    (r"^out_CFM\.", "cfm_out."),
    (r"^out_SAM\.", "sam_out."),
]

_TRANSFORMERS_DINOV2 = [
    (r"^embeddings\.patch_embeddings\.projection\.", "patch_embed.proj."),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.", ""),
    (r"^encoder\.layer\.", "blocks."),
    (r"\.attention\.output\.dense\.", ".attn.proj."),
    (r"\.attention\.attention\.", ".attn."),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
    (r"^layernorm\.", "norm."),
]


def _rename(state: Mapping[str, Tensor], rules: Iterable[tuple[str, str]]) -> dict[str, Tensor]:
    renamed = dict(state)
    for pattern, replacement in rules:
        renamed = {re.sub(pattern, replacement, key): value for key, value in renamed.items()}
    return renamed


def read_polyp_pvt(path: Path) -> dict[str, Tensor]:
    """Read a Polyp-PVT ``.pth`` file, without running any code that it holds."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle fails in many ways.
        raise ModelError(
            f"{path} is damaged, or holds more than plain tensors and could run code. "
            "Use a file saved with torch.save(model.state_dict(), ...)."
        ) from error
    if not isinstance(state, dict) or not all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in state.items()
    ):
        raise ModelError(f"{path} is not a flat state dict. Use Polyp-PVT's own checkpoint.")
    return _rename(state, [(r"^module\.", ""), *_POLYP_PVT])


def read_safetensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"Cannot read {path}: {error}. Get a whole copy of the file.") from error


def read_encoder(path: Path, network: BPTrans) -> dict[str, Tensor]:
    """Read timm's or transformers' encoder weights, less the classifier, under our names."""
    state = read_safetensors(path)
    if "embeddings.cls_token" in state:
        state = _rename(state, _TRANSFORMERS_DINOV2)
        for key in [key for key in state if ".attn.query." in key]:
            parts = [state.pop(key.replace("query", part)) for part in ("query", "key", "value")]
            state[key.replace("query", "qkv")] = torch.cat(parts)
    # With features_only, timm spells "stages.0" as "stages_0" in some families.
    flattened = [
        (rf"^{name.replace('_', '[._]')}\.", f"{name}.")
        for name, _ in network.encoder.backbone.named_children()
    ]
    classifier = ("head.", "classifier.", "conv_head.", "norm_head.", "fc.", "mask_token")
    return {
        f"encoder.backbone.{key}": value
        for key, value in _rename(state, flattened).items()
        if not key.startswith(classifier)
    }
