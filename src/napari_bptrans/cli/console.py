"""What commands print: progress and errors on stderr, and the result on stdout."""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import typer

from napari_bptrans.progress import Job, Progress, ProgressFormatter, finish

T = TypeVar("T")


def run(job: Job[T]) -> T:
    """Run a job: one line that is redrawn on a terminal, and a line now and then in a log."""
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, the leader speaks for all.
        return finish(job)
    live = sys.stderr.isatty()
    formatter = ProgressFormatter()
    stages: set[str] = set()
    shown = -math.inf

    def show(progress: Progress) -> None:
        nonlocal shown
        text = formatter.describe(progress)
        if progress.stage not in stages or time.monotonic() - shown > (0.1 if live else 10):
            stages.add(progress.stage)
            shown = time.monotonic()
            if live:
                text = f"\r\x1b[K{text[: os.get_terminal_size(2).columns - 1]}"
            typer.echo(text, err=True, nl=not live)

    try:
        return finish(job, show)
    finally:
        if live:
            typer.echo("\r\x1b[K", err=True, nl=False)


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
        return f"{value:,}" if isinstance(value, int) else "-" if value is None else str(value)

    columns = []
    for column in zip(*rows, strict=True):
        width = max(len(cell(value)) for value in column)
        is_text = all(isinstance(value, str) for value in column)
        columns.append([cell(v).ljust(width) if is_text else cell(v).rjust(width) for v in column])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
