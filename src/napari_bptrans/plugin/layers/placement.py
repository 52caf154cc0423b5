"""Keeps our layers exactly over an image layer, whatever its scale, shift or turn."""

from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_bptrans.plugin.layers.stacks import FrameStack
from napari_bptrans.sources.arrays import ArrayFrames

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine")


def placement(layer: Layer) -> dict[str, Any]:
    """Arguments that put another layer in the same place."""
    found = {name: getattr(layer, name) for name in (*TRANSFORMS, "units", "axis_labels")}
    return found | {"affine": layer.affine.affine_matrix}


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
