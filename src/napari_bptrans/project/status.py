"""How far a project has come."""

from typing import Any

from napari_bptrans.project.records import State
from napari_bptrans.project.store import Project

_PROBLEMS_LISTED = 50


def project_status(project: Project) -> dict[str, Any]:
    """Counts for the project and for each clip or folder of stills. No file is opened."""
    tallies = project.frames.tallies()
    count = 0
    problems: list[str] = []
    for source in project.sources:
        count += 1
        if source.path is None or len(problems) == _PROBLEMS_LISTED:
            continue
        if not source.path.is_file():
            problems.append(f"{source.path} is missing.")
        elif source.path.stat().st_size != source.size:
            problems.append(str(source.changed()))
        elif source.damage:
            problems.append(source.damage)
    return {
        "project": str(project.folder),
        "active_model": project.models.active,
        "files": count,
        "frames": sum(tally.frames for tally in tallies),
        "with_polyp": sum(tally.with_polyp for tally in tallies),
        "states": {str(state): sum(tally.states[state] for tally in tallies) for state in State},
        "sources": [
            {
                "name": tally.name,
                "kind": "stills" if tally.is_still else "clip",
                "frames": tally.frames,
                "with_polyp": tally.with_polyp,
                "states": {str(state): count for state, count in tally.states.items()},
            }
            for tally in tallies
        ],
        "problems": problems,
    }
