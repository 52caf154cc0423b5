"""A video or a folder of stills in a project, and the mapping that holds them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, SupportsIndex, overload

import numpy as np

from napari_bptrans.api.arguments import Indices, as_index, as_labels, as_runs
from napari_bptrans.api.context import Context, OnProgress, run
from napari_bptrans.api.frame import Frame
from napari_bptrans.api.lesion import Lesion, lesions_of
from napari_bptrans.errors import UnknownSourceError
from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.progress import count
from napari_bptrans.project.finish_table import Finished
from napari_bptrans.project.records import State
from napari_bptrans.project.relinking import find_sources
from napari_bptrans.review.finishing import finished_by, set_finished
from napari_bptrans.review.marks import Mark, Marked
from napari_bptrans.review.source_stack import SourceStack

if TYPE_CHECKING:
    from napari_bptrans.batch.propagating import Propagated


class Source:
    """A sequence of frames. Each call that changes some is saved before it returns.

    ``frames`` is one index, a range or any other iterable of indices. All but a single index
    spare the masks that a person drew or imported.
    """

    def __init__(self, context: Context, name: str, stack: SourceStack) -> None:
        self.name = name
        self._context = context
        self._stack = stack

    @property
    def path(self) -> Path | None:
        """The file of a video or a single still; None for a folder, and for an array."""
        return self._stack.sources[0].path if len(self._stack.sources) == 1 else None

    @property
    def lesions(self) -> list[Lesion]:
        """In order of their first frames, rejected ones too."""
        return lesions_of(self._context, self._stack)

    @property
    def finished(self) -> Finished | None:
        """Who said that it needs no more review, and when."""
        return finished_by(self._stack)

    def finish(self) -> None:
        """Say that it needs no more review. No frame changes."""
        set_finished(self._context.editor, self._stack, finished=True)

    def reopen(self) -> None:
        set_finished(self._context.editor, self._stack, finished=False)

    def __len__(self) -> int:
        return len(self._stack)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Frame: ...

    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...

    def __getitem__(self, index: SupportsIndex | slice) -> Frame | list[Frame]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        return Frame(self._context, self._stack.key(self._index(index)))

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def _index(self, index: object) -> int:
        self._context.check_open()
        return as_index(index, len(self), self.name)

    def correct(self, index: SupportsIndex, labels: np.ndarray) -> None:
        """Give a frame a person's mask: H x W, booleans or labels from 0 to 255."""
        position = self._index(index)
        source = self._stack.source(position)
        mask = encode_mask(as_labels(labels, (source.height, source.width)))
        self._context.editor.correct(self._stack.key(position), mask)

    def accept(self, frames: Indices) -> Marked:
        """Say that these frames' outlines are right. Frames with no result are passed over."""
        return self._mark(Mark.ACCEPT, frames)

    def clear(self, frames: Indices) -> Marked:
        """Say that these frames hold no polyp."""
        return self._mark(Mark.NO_POLYP, frames)

    def mark_unusable(self, frames: Indices) -> Marked:
        """Leave these frames out of training and exports."""
        return self._mark(Mark.UNUSABLE, frames)

    def reset(self, frames: Indices) -> Marked:
        """Go back to the model's answer. The reviews stay in each frame's history."""
        return self._mark(Mark.PREDICTION, frames)

    def _mark(self, mark: Mark, frames: Indices) -> Marked:
        editor = self._context.editor
        if isinstance(frames, Iterable):
            runs = as_runs(frames, len(self), self.name)
            return editor.mark_frames(mark, [s for run in runs for s in self._stack.spans(run)])
        record = editor.project.frames.record(self._stack.key(self._index(frames)))
        if mark is Mark.ACCEPT and record.state == State.UNSEEN:
            return Marked(mark, passed_over=1)
        return editor.mark_frame(mark, record)

    def propagate(
        self,
        index: SupportsIndex,
        *,
        model: str | None = None,
        device: str = "auto",
        progress: OnProgress = None,
    ) -> Propagated:
        """Carry a frame's mask both ways, as far as the polyp is seen. Human work stays."""
        from napari_bptrans.batch.propagating import propagate_stack
        from napari_bptrans.inference.predictor import Predictor
        from napari_bptrans.inference.settings import SegmenterSettings

        position, editor = self._index(index), self._context.editor
        settings = SegmenterSettings(model=editor.project.models.resolve(model), device=device)
        job = propagate_stack(self._stack, editor, Predictor.load_job(settings), position)
        return run(job, progress)

    def __repr__(self) -> str:
        return f"<Source {self.name!r}: {count(len(self), 'frame')}>"


class Sources(Mapping[str, Source]):
    """By the names that ``bptrans status`` shows. One still can be had by its own name too."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __iter__(self) -> Iterator[str]:
        return iter(self._context.store.sources.stack_names().values())

    def __len__(self) -> int:
        return len(self._context.store.sources.stack_names())

    def __getitem__(self, name: str) -> Source:
        store = self._context.store
        if not isinstance(name, str):
            raise UnknownSourceError(f"{name!r} is not a source's name. The names are in {self}.")
        return Source(self._context, name, SourceStack(store, find_sources(store, name)))

    def __repr__(self) -> str:
        return (
            "<Sources of a closed project>"
            if self._context.is_closed
            else f"<Sources {list(self)}>"
        )
