"""Keeps our layers exactly over an image layer, whatever its scale, shift or turn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari.components import LayerList, ViewerModel
from napari.layers import Image, Layer

from napari_bptrans.plugin.layers.stacks import FrameStack
from napari_bptrans.sources.arrays import ArrayFrames
from napari_bptrans.sources.files import Input

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine")
_SEE_THROUGH = 0.5  # Up to this opacity, a layer is an overlay and hides nothing.


def placement(layer: Layer) -> dict[str, Any]:
    """Arguments that put another layer in the same place."""
    found = {name: getattr(layer, name) for name in (*TRANSFORMS, "units", "axis_labels")}
    return found | {"affine": layer.affine.affine_matrix}


def covering_image(layers: LayerList, image: Image) -> Image | None:
    """An image layer that lies over another, so that the user sees it instead."""
    if image not in layers:
        return None
    low, high = image.extent.world[:, -2:]
    for layer in list(layers)[layers.index(image) + 1 :]:
        if isinstance(layer, Image) and layer.visible and layer.blending != "additive":
            other_low, other_high = layer.extent.world[:, -2:]
            overlaps = (other_low < high).all() and (low < other_high).all()
            if overlaps and layer.opacity > _SEE_THROUGH:
                return layer
    return None


def layer_inputs(layer: Image) -> Sequence[Input]:
    """The files that our own reader made a layer from."""
    return layer.data.inputs if isinstance(layer.data, FrameStack) else ()


def layer_file(layer: Image) -> Path | None:
    """The file that another reader made a layer from."""
    return Path(layer.source.path) if layer.source.path else None


def layer_frames(layer: Image) -> ArrayFrames:
    """The frames of an ordinary image layer, at full size."""
    if isinstance(layer.data, FrameStack) and isinstance(layer.data.frames, ArrayFrames):
        return layer.data.frames
    return ArrayFrames(layer.name, layer.data[0] if layer.multiscale else layer.data, rgb=layer.rgb)


def in_colour(viewer: ViewerModel, layer: Image, frames: ArrayFrames) -> Image:
    """The layer itself, or a colour view in its place if napari has a slider for its colours.

    Masks have no colour axis, so napari would line their time up with that slider.
    """
    if len(frames.axes) == layer.ndim:
        return layer
    kept = {name: getattr(layer, name)[frames.axes] for name in ("scale", "translate")}
    data = FrameStack(frames, frames.frame_shape(), has_time=not frames.is_still)
    position = viewer.layers.index(layer)
    viewer.layers.remove(layer)
    viewer.layers.insert(position, view := Image(data, **data.display(layer.name), **kept))
    return view
