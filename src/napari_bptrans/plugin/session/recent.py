"""What the window remembers between starts: the recent projects, and who was working."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_bptrans.atomic import staged
from napari_bptrans.errors import SourceError
from napari_bptrans.locations import data_folder
from napari_bptrans.project.store import project_folder

_KEPT = 8


class Recent(NamedTuple):
    projects: list[Path]
    reviewer: str


def _file() -> Path:
    return data_folder() / "recent.json"


def read_recent() -> Recent:
    """The newest first, less those that are gone."""
    try:
        stored = json.loads(_file().read_bytes())
        listed, reviewer = [Path(folder) for folder in stored["projects"]], str(stored["reviewer"])
    except OSError, ValueError, KeyError, TypeError:
        listed, reviewer = [], ""
    # The first release put all work there unless it was told otherwise.
    listed.append(data_folder() / "default project")
    projects = []
    for folder in dict.fromkeys(listed):
        with suppress(SourceError):
            if project_folder(folder):
                projects.append(folder)
    return Recent(projects, reviewer)


def remember(folder: Path, reviewer: str) -> None:
    projects = list(dict.fromkeys([folder, *read_recent().projects]))[:_KEPT]
    with suppress(OSError), staged(_file()) as draft:  # It is only a convenience.
        draft.write_text(json.dumps({"projects": list(map(str, projects)), "reviewer": reviewer}))
