"""One self-contained HTML page on a project."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.destination import destination
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.review.timeline import STATE_COLOURS, timeline

_THUMBNAILS = 48  # For each source.


def _data_url(pixels: np.ndarray, kind: str) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def write_report(project: ProjectStore, out: Path, *, overwrite: bool) -> Job[str]:
    with destination(project, out, overwrite=overwrite) as draft:
        source_counts = project.frames.source_counts()
        sections = []
        for done, counts in enumerate(source_counts):
            sources = project.sources.stacked_with(project.sources[counts.first_source])
            progress = Progress("Reporting", done, len(source_counts), counts.name)
            section = yield from _section(SourceStack(project, sources), progress)
            sections.append(section | {"counts": counts})
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
        page = pages.get_template("report.html").render(
            title=project.folder.name, sections=sections, colours=STATE_COLOURS
        )
        draft.write_text(page, "utf-8")
    return f"The report is {out}."


def _section(stack: SourceStack, progress: Progress) -> Job[dict[str, Any]]:
    episodes = [episode for episode in stack.episodes() if episode.with_polyp]
    figures, problem = [], ""
    with stack.frames:
        for episode in sorted(sorted(episodes, key=lambda e: -e.with_polyp)[:_THUMBNAILS]):
            yield progress
            try:
                picture = _data_url(stack.thumbnail(stack.frames, episode.best, 200), "jpeg")
            except SourceError:
                picture, problem = "", "Some frames could not be read, so they have no picture."
            figures.append({"picture": picture, "title": stack.title(episode), "episode": episode})
    return {
        "timeline": _data_url(timeline(stack.frame_status, 1000, 48), "png"),
        "episodes": len(episodes),
        "figures": figures,
        "problem": problem,
    }
