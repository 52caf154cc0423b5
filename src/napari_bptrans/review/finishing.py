"""Marks a video or a folder of stills as finished, and finds the next one."""

from napari_bptrans.project.finish_table import Finished
from napari_bptrans.project.source_table import is_missing
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.lesion_edits import FinishEdit
from napari_bptrans.review.source_stack import SourceStack


def finished_by(stack: SourceStack) -> Finished | None:
    finishes, first = stack.project.finishes, stack.sources[0].id
    return finishes.stacks().get(first) if finishes.is_finished(first) else None


def set_finished(editor: Editor, stack: SourceStack, *, finished: bool) -> None:
    """It changes no frame: those that nobody has looked at stay a model's answers."""
    with editor.step("finish" if finished else "reopen") as step:
        if (finished_by(stack) is not None) != finished:
            step.finishing = FinishEdit([source.id for source in stack.sources], finished)


def unfinished_after(project: ProjectStore, source: int) -> list[int]:
    """The first source of each unfinished stack that has a file, in turn from this one on."""
    finished = project.finishes.stacks()
    waiting = [first for first in project.sources.stack_names() if first not in finished]
    sources = (project.sources[first] for first in sorted(waiting, key=lambda n: n <= source))
    return [each.id for each in sources if each.path and not is_missing(each)]
