"""Commands that label frames and show how far that has come.

Each imports what it needs when it runs, so that ``--help`` is quick.
"""

import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import napari_bptrans
from napari_bptrans.cli import options
from napari_bptrans.cli.console import answer, call, table
from napari_bptrans.errors import BPTransError
from napari_bptrans.progress import count


def open_viewer(
    path: Annotated[
        Path | None,
        Argument(metavar="INPUT | PROJECT", help="With none, the sample clip is segmented."),
    ] = None,
    project: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep the work on INPUT.")
    ] = None,
    reviewer: options.Reviewer = None,
) -> None:
    """Open napari with the panels docked."""
    if not find_spec("napari"):
        raise BPTransError(
            "napari is not installed. Install napari-bptrans with its 'all' extra: "
            "in its folder, run pip install '.[all]'."
        )
    from napari_bptrans.plugin.display import check_display

    check_display()
    from napari_bptrans.plugin.launch import launch

    launch(path, project, reviewer)


def segment(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="Videos, images, TIFF stacks, DICOM files or folders."),
    ],
    folder: options.ProjectOption,
    model: options.Model = None,
    device: options.Device = "auto",
    sensitivity: options.Sensitivity = 0.5,
    every: Annotated[
        int, Option(metavar="N", help="Every N-th frame, and all frames around detections.")
    ] = 1,
    workers: Annotated[int, Option(metavar="N", help="Start a local dask cluster.")] = 0,
    scheduler: Annotated[str, Option(metavar="ADDRESS", help="Join a dask cluster.")] = "",
    clips: options.Clips = None,
    reviewer: options.Reviewer = None,
    as_json: options.Json = False,
) -> None:
    """Label frames into a project. Run it again to resume; human work is never replaced."""
    with napari_bptrans.open_project(folder, reviewer=reviewer) as project:
        summary = call(
            project.segment,
            inputs,
            model=model,
            device=device,
            sensitivity=sensitivity,
            every=every,
            workers=workers,
            scheduler=scheduler,
            clips=clips,
        )
    answer(summary, asdict(summary), as_json, summary.failures)


def status(folder: options.ProjectFolder, as_json: options.Json = False) -> None:
    """Count a project's frames by source and state."""
    with napari_bptrans.open_project(folder, create=False) as project:
        found = project.status()
    rows = [["source", "frames", "with polyp", *found["states"]]] + [
        [part.get("name", "all"), part["frames"], part["with_polyp"], *part["states"].values()]
        for part in [*found["sources"], found]
    ]
    heading = f"{found['project']}: {count(found['files'], 'file')}, model {found['active_model']}"
    answer("\n".join([heading, table(rows), *found["problems"]]), found, as_json)


def sources(
    folder: options.ProjectFolder,
    remove: Annotated[
        str | None, Option(metavar="NAME", help="Take a source out. Its files stay on disk.")
    ] = None,
    relink: Annotated[
        tuple[str, Path] | None,
        Option(metavar="NAME PATH", help="Point a source at its new file or folder."),
    ] = None,
    yes: Annotated[
        bool, Option("--yes", help="Remove it even if it has reviews, after a backup.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List a project's sources and where their files are; relink or remove one."""
    from napari_bptrans.project.relinking import HasReviewsError

    if relink and remove is not None:
        raise typer.BadParameter("Give --remove or --relink, not both.")
    lines = []
    with napari_bptrans.open_project(folder, create=False) as project:
        if relink:
            lines.append(call(project.relink_source, *relink))
        if remove is not None:
            try:
                lines.append(project.remove_source(remove, with_reviews=yes))
            except HasReviewsError as error:
                question = f"{remove} has {count(error.frames, 'reviewed frame')}. Remove it?"
                if not (sys.stdin.isatty() and typer.confirm(question, err=True)):
                    raise
                lines.append(project.remove_source(remove, with_reviews=True))
        listed = project.list_sources()
    record = {"sources": listed, "done": " ".join(lines)}
    rows = [["source", "frames", "reviewed", "finished", "where"]]
    for each in listed:
        mark = each["finished"]
        finished = f"{mark['time'][:10]} {mark['reviewer']}" if mark else "no"
        rows.append(
            [each["name"], each["frames"], each["reviewed"], finished, each["path"] or "a layer"]
        )
    lines.append(table(rows))
    lines += [problem for source in listed for problem in source["problems"]]
    answer("\n".join(lines), record, as_json)
