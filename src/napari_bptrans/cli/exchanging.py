"""Commands that bring masks in and hand them over."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import napari_bptrans
from napari_bptrans.cli import options
from napari_bptrans.cli.console import answer, call
from napari_bptrans.exchange.settings import Format

Out = Annotated[Path, Option(metavar="PATH", help="What to write.")]


def export(
    folder: options.ProjectFolder,
    out: Out,
    kind: Annotated[Format, Option("--format")] = Format.PNG,
    reviewed_only: Annotated[
        bool, Option("--reviewed-only", help="Only corrected and accepted frames.")
    ] = False,
    confirmed_only: Annotated[
        bool, Option("--confirmed-only", help="Only reviewed frames and accepted lesions.")
    ] = False,
    source: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only this video or folder of stills; repeat it for several."),
    ] = None,
    polyps_only: Annotated[bool, Option("--polyps-only", help="Only frames with a mask.")] = False,
    every: Annotated[int, Option(metavar="N", help="Of a video, only every N-th frame.")] = 1,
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
    with napari_bptrans.open_project(folder, create=False) as project:
        result = call(
            project.export,
            out,
            format=kind,
            reviewed_only=reviewed_only,
            confirmed_only=confirmed_only,
            sources=source or (),
            polyps_only=polyps_only,
            every=every,
            label_values=label_values,
            with_frames=with_frames,
            validation_share=validation_share,
            overwrite=overwrite,
        )
    answer(result, asdict(result), as_json, result.failures)


def import_dataset(
    dataset: Annotated[Path, Argument(help="A folder with images/ and masks/, or a COCO file.")],
    folder: options.ProjectOption,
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
    clips: options.Clips = None,
    reviewer: options.Reviewer = None,
    as_json: options.Json = False,
) -> None:
    """Add existing masks to a project. What a person labelled is accepted."""
    with napari_bptrans.open_project(folder, reviewer=reviewer) as project:
        result = call(
            project.import_masks,
            dataset,
            images=images,
            categories=category or (),
            background=background,
            unlabelled_is_clear=unlabelled_is_clear,
            replace=replace,
            clips=clips,
        )
    answer(result, asdict(result), as_json, result.failures)


def report(
    folder: options.ProjectFolder,
    out: Out,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page with each source's counts, timeline and episodes."""
    with napari_bptrans.open_project(folder, create=False) as project:
        result = call(project.report, out, overwrite=overwrite)
    answer(result, asdict(result), as_json, result.failures)


def overlay(
    folder: options.ProjectFolder,
    source: Annotated[str, Argument(help="A video's path, or its name in the project.")],
    out: Out,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write an MP4 of one clip with its polyps outlined."""
    with napari_bptrans.open_project(folder, create=False) as project:
        result = call(project.overlay, source, out, overwrite=overwrite)
    answer(result, asdict(result), as_json, result.failures)
