"""napari's writer for Labels layers. It streams, where napari's own would load a whole video."""

from pathlib import Path
from typing import Any

from napari_bptrans import paths
from napari_bptrans.errors import ProjectError
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.plugin.layers.stacks import MaskStack
from napari_bptrans.plugin.widgets.controls import warn_of
from napari_bptrans.plugin.widgets.tasks import wait_for

_FORMATS = {
    ".tif": Format.TIFF,
    ".tiff": Format.TIFF,
    ".png": Format.PNG,
    ".json": Format.COCO,
    ".csv": Format.CSV,
}


def write_masks(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Export a polyps layer's sources in the format of the suffix.

    COCO and CSV are one file. PNG and TIFF are a folder, named as the file less its suffix.
    """
    if not isinstance(data, MaskStack):
        raise ProjectError("This layer is not one of BP-Trans's. Save it with napari's own writer.")
    out = Path(path)
    kind = _FORMATS.get(out.suffix.lower(), Format.PNG)
    if kind in (Format.PNG, Format.TIFF):
        out = out.with_suffix("")
    canvas = data.canvas
    canvas.flush()
    settings = ExportSettings(
        format=kind, overwrite=paths.is_file(out)
    )  # napari's dialog has asked.
    job = export(canvas.stack.project, out, settings, canvas.stack.sources)
    exported = wait_for(canvas.editor.after_saving(job))
    warn_of(exported.failures)
    return [exported.path]
