"""Long jobs are generators of progress records; closing the generator cancels the job."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass

_LARGEST_COUNT = 90  # Of seconds or minutes. Below this, the next unit would round too coarsely.


@dataclass(frozen=True)
class Progress:
    """How far one stage of a job has come. A ``total`` of 0 means that it is unknown."""

    stage: str
    done: int = 0
    total: int = 0
    detail: str = ""


type Job[T] = Generator[Progress, None, T]
type Steps[T] = Generator[None, None, T]  # Work that yields after each item, and counts none.


def counted[T](steps: Steps[T], stage: str, total: int) -> Job[T]:
    """Make a job of steps."""
    done = 0
    with closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as stop:
                return stop.value
            done += 1
            yield Progress(stage, done, total)


def finish[T](job: Job[T], show: Callable[[Progress], object] = lambda _: None) -> T:
    """Run a job to its end and return its result."""
    with closing(job):
        try:
            while True:
                show(next(job))
        except StopIteration as stop:
            return stop.value


class ProgressFormatter:
    """Puts progress into words, with the time left in the current stage."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._first: Progress | None = None
        self._since = 0.0

    def describe(self, progress: Progress) -> str:
        now = self._clock()
        if self._first is None or self._first.stage != progress.stage:
            self._first, self._since = progress, now
        parts = [progress.stage]
        if progress.total:
            parts[0] += f": {progress.done:,} of {progress.total:,}"
        advanced = progress.done - self._first.done
        if advanced > 0 and progress.done < progress.total:
            left = (progress.total - progress.done) * (now - self._since) / advanced
            parts.append(f"{_duration(left)} left")
        if progress.detail:
            parts.append(progress.detail)
        return ", ".join(parts)


def _duration(seconds: float) -> str:
    if seconds < _LARGEST_COUNT:
        return f"{max(seconds, 1):.0f} s"
    if seconds < _LARGEST_COUNT * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def count(number: int, noun: str, plural: str = "") -> str:
    """``1 frame``, ``1,200 frames``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
