"""Commands that label frames and show how far that has come.

Each imports what it needs when it runs, so that ``--help`` is quick.
"""

from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_bptrans.cli import options
from napari_bptrans.cli.console import answer, run, table
from napari_bptrans.errors import BPTransError
from napari_bptrans.progress import count


def open_viewer(
    path: Annotated[
        Path | None,
        Argument(metavar="[INPUT | PROJECT]", help="With none, the sample clip is segmented."),
    ] = None,
    project: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep the work on INPUT.")
    ] = None,
) -> None:
    """Open napari with the panels docked."""
    if not find_spec("napari"):
        raise BPTransError(
            "napari is not installed. Install napari-bptrans with its 'all' extra: "
            "in its folder, run pip install '.[all]'."
        )
    from napari_bptrans.plugin.launch import launch

    launch(path, project)


def segment(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Videos, images, TIFF stacks, DICOM files or folders."),
    ],
    project: options.ProjectOption,
    model: options.Model = None,
    device: options.Device = "auto",
    sensitivity: options.Sensitivity = 0.5,
    every: Annotated[
        int, Option(metavar="N", help="Every N-th frame, and all frames around detections.")
    ] = 1,
    workers: Annotated[int, Option(metavar="N", help="Start a local dask cluster.")] = 0,
    scheduler: Annotated[str, Option(metavar="ADDRESS", help="Join a dask cluster.")] = "",
    as_json: options.Json = False,
) -> None:
    """Label frames into a project. Run it again to resume; human work is never replaced."""
    from napari_bptrans.batch.labelling import label_paths
    from napari_bptrans.batch.settings import BatchSettings
    from napari_bptrans.inference.settings import SegmenterSettings
    from napari_bptrans.project.store import ProjectStore

    with ProjectStore(project, create=True) as store:
        segmenter = SegmenterSettings(store.models.resolve(model), device, sensitivity)
        summary = run(
            label_paths(store, inputs, BatchSettings(segmenter, every, workers, scheduler))
        )
    answer(summary, asdict(summary), as_json, summary.failures)


def status(project: options.ProjectFolder, as_json: options.Json = False) -> None:
    """Count a project's frames by source and state."""
    from napari_bptrans.review.status import project_status
    from napari_bptrans.project.store import ProjectStore

    with ProjectStore(project) as store:
        found = project_status(store)
    rows = [["source", "frames", "with polyp", *found["states"]]] + [
        [part.get("name", "all"), part["frames"], part["with_polyp"], *part["states"].values()]
        for part in [*found["sources"], found]
    ]
    heading = f"{found['project']}: {count(found['files'], 'file')}, model {found['active_model']}"
    answer("\n".join([heading, table(rows), *found["problems"]]), found, as_json)
