"""How far a project has come."""

from pathlib import Path
from typing import Any

from napari_bptrans.errors import SourceError
from napari_bptrans.project.records import State
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore

_PROBLEMS_LISTED = 50


def file_problem(source: SourceRecord) -> str:
    """What is wrong with a source's file, as far as can be told without decoding it."""
    try:
        if source.path is None:
            return ""
        if not source.is_present():
            return str(source.missing())
        if source.is_folder:
            return "" if source.is_content_of(source.path) else str(source.changed())
        if source.path.stat().st_size != source.size:
            return str(source.changed())
    except SourceError as error:
        return str(error)
    return source.damage


def list_sources(project: ProjectStore) -> list[dict[str, Any]]:
    """For each clip or folder of stills: where it is, and whether it is still there."""
    listed = []
    for counts in project.counts.stacks():
        sources = project.sources.stacked_with(project.sources[counts.first_source])
        files = [source.path for source in sources if source.path]
        place = None
        if files:
            place = str(min((f.parent for f in files), key=_depth) if counts.is_still else files[0])
        problems = [problem for source in sources if (problem := file_problem(source))]
        listed.append(
            {
                "name": counts.name,
                "kind": "stills" if counts.is_still else "clip",
                "path": place,
                "frames": counts.frames,
                "reviewed": counts.reviewed,
                "finished": counts.finished and counts.finished._asdict(),
                "problems": problems[:_PROBLEMS_LISTED],
            }
        )
    return listed


def _depth(folder: Path) -> int:
    return len(folder.parts)


def project_status(project: ProjectStore) -> dict[str, Any]:
    """Counts for the project and for each clip or folder of stills. No file is decoded."""
    source_counts = project.counts.stacks()
    count = 0
    problems: list[str] = []
    for source in project.sources:
        count += 1
        if len(problems) < _PROBLEMS_LISTED and (problem := file_problem(source)):
            problems.append(problem)
    return {
        "project": str(project.folder),
        "active_model": project.models.active,
        "files": count,
        "frames": sum(counts.frames for counts in source_counts),
        "with_polyp": sum(counts.with_polyp for counts in source_counts),
        "states": {
            str(state): sum(counts.states[state] for counts in source_counts) for state in State
        },
        "sources": [
            {
                "name": counts.name,
                "kind": "stills" if counts.is_still else "clip",
                "frames": counts.frames,
                "with_polyp": counts.with_polyp,
                "to_correct": counts.to_correct,
                "finished": counts.finished and counts.finished._asdict(),
                "states": {str(state): count for state, count in counts.states.items()},
            }
            for counts in source_counts
        ],
        "problems": problems,
    }
