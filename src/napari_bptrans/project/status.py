"""How far a project has come."""

from typing import Any

from napari_bptrans.project.records import State
from napari_bptrans.project.store import ProjectStore

_PROBLEMS_LISTED = 50


def project_status(project: ProjectStore) -> dict[str, Any]:
    """Counts for the project and for each clip or folder of stills. No file is opened."""
    source_counts = project.frames.source_counts()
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
                "states": {str(state): count for state, count in counts.states.items()},
            }
            for counts in source_counts
        ],
        "problems": problems,
    }
