"""The sample data: a synthetic clip, drawn on first use."""

from pathlib import Path

from napari_bptrans import paths
from napari_bptrans.plugin.reader import LayerData, read
from napari_bptrans.plugin.session.workspace import sample_folder
from napari_bptrans.plugin.widgets.tasks import wait_for
from napari_bptrans.progress import counted
from napari_bptrans.sources.synthetic import FRAMES, write_synthetic_clip


def sample_clip() -> Path:
    path = sample_folder() / "synthetic-clip.mp4"
    if not paths.is_file(path):
        wait_for(counted(write_synthetic_clip(path), "Drawing the synthetic clip", FRAMES))
    return path


def sample_layers() -> list[LayerData]:
    return read(str(sample_clip()))
