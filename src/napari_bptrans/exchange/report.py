"""One self-contained HTML page on a project."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from napari_bptrans.errors import ProjectError, SourceError
from napari_bptrans.exchange.destination.drafts import draft_file
from napari_bptrans.exchange.written_file import WrittenFile
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.lesion_linking import update_lesions
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.review.timeline import STATE_COLOURS, timeline

_THUMBNAILS = 48  # For each source.
_THUMBNAIL_SIDE = 200


def _data_url(pixels: np.ndarray, kind: str) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def write_report(project: ProjectStore, out: Path, *, overwrite: bool) -> Job[WrittenFile]:
    failures: list[str] = []
    yield from update_lesions(project)
    with draft_file(project, out, overwrite=overwrite) as draft:
        source_counts = project.counts.stacks()
        sections = []
        for done, counts in enumerate(source_counts):
            sources = project.sources.stacked_with(project.sources[counts.first_source])
            progress = Progress("Reporting", done, len(source_counts), counts.name)
            section = yield from _section(SourceStack(project, sources), progress, failures)
            sections.append(section | {"counts": counts})
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
        page = pages.get_template("report.html").render(
            title=project.folder.name, sections=sections, colours=STATE_COLOURS
        )
        draft.path.write_text(page, "utf-8")
        draft.commit()
    return WrittenFile("report", str(out), list(dict.fromkeys(failures)))


def _section(stack: SourceStack, progress: Progress, failures: list[str]) -> Job[dict[str, Any]]:
    episodes = [episode for episode in stack.episodes() if episode.with_polyp]
    longest = sorted(episodes, key=lambda episode: -episode.with_polyp)[:_THUMBNAILS]
    figures, problem = [], ""
    with stack.frames:
        for episode in sorted(longest):
            yield progress
            try:
                pixels = stack.thumbnail(episode.best, _THUMBNAIL_SIDE)
                picture = _data_url(pixels, "jpeg")
            except (SourceError, ProjectError) as error:
                failures.append(f"A picture is left out. {error}")
                picture, problem = "", "Some frames could not be read, so they have no picture."
            figures.append({"picture": picture, "title": stack.title(episode), "episode": episode})
    return {
        "timeline": _data_url(timeline(stack.frame_status, 1000, 48), "png"),
        "episodes": len(episodes),
        "figures": figures,
        "problem": problem,
    }
