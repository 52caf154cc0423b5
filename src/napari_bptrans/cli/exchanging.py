"""Commands that bring masks in and hand them over."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_bptrans.cli import options
from napari_bptrans.cli.console import answer, run
from napari_bptrans.exchange.settings import ExportSettings, Format

Out = Annotated[Path, Option(metavar="PATH", help="What to write.")]


def export(
    project: options.ProjectFolder,
    out: Out,
    kind: Annotated[Format, Option("--format")] = Format.PNG,
    reviewed_only: Annotated[
        bool, Option("--reviewed-only", help="Only corrected and accepted frames.")
    ] = False,
    label_values: Annotated[
        bool, Option("--label-values", help="PNG and TIFF hold each polyp's label, not 255.")
    ] = False,
    with_frames: Annotated[bool, Option("--with-frames", help="Write the frames too.")] = False,
    validation_share: Annotated[
        float, Option(help="Split by source into train and val, such as 0.2 for val.")
    ] = 0.0,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write the masks of every frame that has a result."""
    from napari_bptrans.exchange import exporting
    from napari_bptrans.project.store import ProjectStore

    settings = ExportSettings(
        kind, reviewed_only, label_values, with_frames, validation_share, overwrite
    )
    with ProjectStore(project) as store:
        result = run(exporting.export(store, out, settings))
    answer(result, asdict(result), as_json)


def import_dataset(
    dataset: Annotated[Path, Argument(help="A folder with images/ and masks/, or a COCO file.")],
    project: options.ProjectOption,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="A COCO file's images, if they lie elsewhere.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Add existing masks to a project, as accepted."""
    from napari_bptrans.exchange.importing import import_masks
    from napari_bptrans.project.store import ProjectStore

    with ProjectStore(project, create=True) as store:
        result = run(import_masks(store, dataset, images))
    answer(result, asdict(result), as_json, result.failures)


def report(
    project: options.ProjectFolder,
    out: Out,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page with each source's counts, timeline and episodes."""
    from napari_bptrans.exchange.report import write_report
    from napari_bptrans.project.store import ProjectStore

    with ProjectStore(project) as store:
        answer(run(write_report(store, out, overwrite=overwrite)), {"path": str(out)}, as_json)


def overlay(
    project: options.ProjectFolder,
    source: Annotated[str, Argument(help="A video's path, or its name in the project.")],
    out: Out,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write an MP4 of one clip with its polyps outlined."""
    from napari_bptrans.exchange.overlay_video import find_clip, write_overlay
    from napari_bptrans.project.store import ProjectStore

    with ProjectStore(project) as store:
        job = write_overlay(store, find_clip(store, source), out, overwrite=overwrite)
        answer(run(job), {"path": str(out)}, as_json)
