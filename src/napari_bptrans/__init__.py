"""Label colonoscopy polyps with BP-Trans. Importing this loads neither torch nor napari."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_bptrans.api.project import Project, open_project
    from napari_bptrans.api.segmenter import Segmenter
    from napari_bptrans.errors import BPTransError
    from napari_bptrans.inference.result import Result
    from napari_bptrans.sources.opening import open_frames

__all__ = ["BPTransError", "Project", "Result", "Segmenter", "open_frames", "open_project"]

_HOMES = {
    "BPTransError": "errors",
    "Project": "api.project",
    "open_project": "api.project",
    "Result": "inference.result",
    "Segmenter": "api.segmenter",
    "open_frames": "sources.opening",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
