"""What commands print: progress and errors on stderr, and the result on stdout."""

import json
import math
import os
import shutil
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import typer

from napari_bptrans.errors import LeftOutWarning, NothingDoneError
from napari_bptrans.progress import Job, Progress, ProgressFormatter, finish

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def _progress_line() -> Iterator[Callable[[Progress], None]]:
    """One line that is redrawn on a terminal, and a line now and then in a log."""
    is_silent = os.environ.get("RANK", "0") != "0"  # Under torchrun, one process speaks for all.
    is_live = sys.stderr.isatty() and not is_silent
    interval = _REDRAW_SECONDS if is_live else _LOG_SECONDS
    formatter = ProgressFormatter()
    stages: set[str] = set()
    shown = -math.inf

    def show(progress: Progress) -> None:
        nonlocal shown
        text = formatter.describe(progress)
        if is_silent or (progress.stage in stages and time.monotonic() - shown < interval):
            return
        stages.add(progress.stage)
        shown = time.monotonic()
        if is_live:
            text = _CLEAR_LINE + text[: shutil.get_terminal_size().columns - 1]
        typer.echo(text, err=True, nl=not is_live)

    try:
        yield show
    finally:
        if is_live:
            typer.echo(_CLEAR_LINE, err=True, nl=False)


def run[T](job: Job[T]) -> T:
    """Run a job, and show its progress."""
    with _progress_line() as show:
        return finish(job, show)


def call[T](method: Callable[..., T], *arguments: object, **options: object) -> T:
    """Call a long method of a project, and show its progress. `answer` reports its failures."""
    with (
        _progress_line() as show,
        warnings.catch_warnings(action="ignore", category=LeftOutWarning),
    ):
        try:
            return method(*arguments, **options, progress=show)
        except NothingDoneError as error:
            return cast(T, error.result)


def answer(
    text: object, record: dict[str, Any], as_json: bool, failures: Sequence[str] = ()
) -> None:
    """Print a command's result. Any failure makes the exit status 1."""
    for failure in failures:
        typer.echo(f"Error: {failure}", err=True)
    typer.echo(json.dumps(record) if as_json else str(text))
    if failures:
        raise typer.Exit(1)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Columns that line up: numbers to the right, and the rest to the left."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.4f}"
        if isinstance(value, int):
            return f"{value:,}"
        return "-" if value is None else str(value)

    columns = []
    for column in zip(*rows, strict=True):
        width = max(len(cell(value)) for value in column)
        is_text = all(isinstance(value, str) for value in column)
        columns.append([cell(v).ljust(width) if is_text else cell(v).rjust(width) for v in column])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
