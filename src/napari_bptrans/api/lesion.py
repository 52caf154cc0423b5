"""One polyp, over all the frames that show it."""

from __future__ import annotations

from typing import SupportsIndex

from napari_bptrans.api.arguments import as_index
from napari_bptrans.api.context import Context
from napari_bptrans.errors import ProjectError
from napari_bptrans.progress import count, finish
from napari_bptrans.project.lesion_table import Value
from napari_bptrans.project.records import FrameId
from napari_bptrans.review.lesion_editor import LesionEditor, find_lesion
from napari_bptrans.review.lesions import LesionRecord, list_lesions
from napari_bptrans.review.source_stack import SourceStack


class Lesion:
    """A lesion as it stands now. Its ``id`` is unique in the project, and survives new masks.

    The methods that change it return what they did, in words, and `Project.undo` takes each back.
    """

    def __init__(self, context: Context, record: LesionRecord, stack: SourceStack | None) -> None:
        self.id = record.id
        self._context, self._stack = context, stack
        self._read, self._stamp = record, context.store.frames.stamp()
        self._same_as = record.same_as

    @property
    def _record(self) -> LesionRecord:
        store = self._context.store
        if self._stamp != store.frames.stamp():
            self._read, self._stamp = find_lesion(store, self.id), store.frames.stamp()
        return self._read

    @property
    def source(self) -> str:
        """Its video's or its still's name in ``project.sources``."""
        return self._record.source.unique_name

    @property
    def frames(self) -> list[int]:
        """The indices of the frames with a mask of it, in the source that it was listed from."""
        record = self._record
        start = self._stack.index(FrameId(record.source.id, 0)) if self._stack else 0
        return [frame + (start or 0) for frame in record.frames]

    @property
    def state(self) -> str:
        """``predicted``, ``accepted`` or ``rejected``."""
        return self._record.state

    @property
    def reviewer(self) -> str | None:
        """Who accepted or rejected it."""
        return self._record.reviewer

    @property
    def facts(self) -> dict[str, Value]:
        """Those that are known. Change them with `describe`."""
        return dict(self._record.facts)

    @property
    def same_as(self) -> int | None:
        """The id of an earlier lesion that this may be a second visit of, when it was listed."""
        return self._same_as

    def summary(self) -> dict[str, object]:
        """As ``bptrans lesions --json`` prints it."""
        return self._record.summary() | {"same_as": self._same_as}

    def describe(self, **facts: object) -> str:
        """Set ``size_mm``, ``paris``, ``location``, ``light_mode``, ``histology`` or ``note``.

        None takes a fact away.
        """
        return LesionEditor(self._context.editor).describe(self.id, facts)

    def accept(self) -> str:
        """Say that it is a real polyp. Its frames keep their states."""
        return LesionEditor(self._context.editor).accept(self.id)

    def reject(self) -> str:
        """Say that it is no polyp. Its masks go, but for those that a person drew."""
        return LesionEditor(self._context.editor).reject(self.id)

    def merge(self, other: Lesion | int) -> str:
        """Make another lesion of the same video part of this one."""
        if isinstance(other, Lesion) and other._context.folder == self._context.folder:
            other = other.id
        if not isinstance(other, int):
            raise ProjectError(f"{other!r} is not a lesion of this project. Give one, or its id.")
        return LesionEditor(self._context.editor).merge(self.id, other)

    def split(self, frame: SupportsIndex) -> Lesion:
        """Make the frames from ``frame`` on a new lesion, and return that."""
        source, editor = self._record.source, self._context.editor
        new = LesionEditor(editor).split(self.id, as_index(frame, source.frames, source.name))
        return Lesion(self._context, find_lesion(editor.project, new), self._stack)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lesion) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, int]:
        return self._context.folder, self.id

    def __repr__(self) -> str:
        try:
            record = self._record
        except ProjectError:
            return f"<Lesion {self.id}: gone, or of a closed project>"
        where = f"{count(len(record.frames), 'frame')} of {record.source.unique_name}"
        return f"<Lesion {self.id}: {record.state}, {where}>"


def lesions_of(context: Context, stack: SourceStack | None = None) -> list[Lesion]:
    """Those of one source, or of the whole project."""
    sources = [source.id for source in stack.sources] if stack else None
    return [Lesion(context, each, stack) for each in finish(list_lesions(context.store, sources))]
