"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ProjectFolder = Annotated[Path, Argument(metavar="DIR", help="The project's folder.")]
ProjectOption = Annotated[
    Path, Option("--project", metavar="DIR", help="The project's folder; made if it is new.")
]
Model = Annotated[
    str | None,
    Option(
        metavar="M",
        help="fast, accurate, a project model's name or a checkpoint's path.",
        show_default="the project's active model",
    ),
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Sensitivity = Annotated[
    float, Option(help="From 0 to 1. Higher misses fewer polyps, and raises more false alarms.")
]
Clips = Annotated[
    float | None,
    Option(metavar="FPS", help="Take each subfolder of stills as a video at this frame rate."),
]
Reviewer = Annotated[
    str | None,
    Option(metavar="NAME", help="Who works.", show_default="BPTRANS_REVIEWER, or the login name"),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier export.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
