"""Commands that bring masks in and hand them over."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_bptrans.cli import options
from napari_bptrans.cli.console import answer, run
from napari_bptrans.exchange.settings import ExportSettings, Format, ImportSettings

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
        format=kind,
        reviewed_only=reviewed_only,
        label_values=label_values,
        with_frames=with_frames,
        validation_share=validation_share,
        overwrite=overwrite,
    )
    with ProjectStore(project) as store:
        result = run(exporting.export(store, out, settings))
    answer(result, asdict(result), as_json, result.failures)


def import_dataset(
    dataset: Annotated[Path, Argument(help="A folder with images/ and masks/, or a COCO file.")],
    project: options.ProjectOption,
    images: Annotated[
        Path | None,
        Option(metavar="PATH", help="A COCO file's folder of images, or its video."),
    ] = None,
    category: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A COCO category to take; repeat it for several.",
            show_default="those that are words for polyps",
        ),
    ] = None,
    background: Annotated[
        str | None,
        Option(metavar="COLOUR", help="The masks' background: a value, R,G,B or a colour's name."),
    ] = None,
    unlabelled_is_clear: Annotated[
        bool,
        Option("--unlabelled-is-clear", help="A COCO image with no polyp annotation has no polyp."),
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Supersede earlier reviews, which stay in the history.")
    ] = False,
    reviewer: options.Reviewer = None,
    as_json: options.Json = False,
) -> None:
    """Add existing masks to a project. What a person labelled is accepted."""
    from napari_bptrans.exchange.importing import import_masks
    from napari_bptrans.project.store import ProjectStore

    settings = ImportSettings(
        images=images,
        categories=tuple(category or ()),
        background=background,
        unlabelled_is_clear=unlabelled_is_clear,
        replace=replace,
    )
    with ProjectStore(project, create=True, reviewer=reviewer) as store:
        result = run(import_masks(store, dataset, settings))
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
        result = run(write_report(store, out, overwrite=overwrite))
    answer(result, asdict(result), as_json, result.failures)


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
        result = run(write_overlay(store, find_clip(store, source), out, overwrite=overwrite))
    answer(result, asdict(result), as_json, result.failures)
