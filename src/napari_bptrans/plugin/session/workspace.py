"""A viewer's project, and how data gets into it. It outlives the panels."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.notifications import show_error, show_info
from qtpy.QtCore import QCoreApplication, QObject, Signal

from napari_bptrans.errors import BPTransError, ProjectError, SourceError
from napari_bptrans.locations import data_folder
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.layers.placement import in_colour, layer_file, layer_frames, layer_inputs
from napari_bptrans.plugin.session import stack_jobs
from napari_bptrans.plugin.session.autosave import Autosave
from napari_bptrans.plugin.session.jobs import Jobs
from napari_bptrans.plugin.session.model_choice import ModelChoice, Models
from napari_bptrans.plugin.session.open_layers import OpenLayers
from napari_bptrans.plugin.session.project_dialog import ProjectDialog, suggestions
from napari_bptrans.plugin.session.recent import read_recent, remember
from napari_bptrans.plugin.widgets.controls import warn_of
from napari_bptrans.plugin.widgets.tasks import wait_for
from napari_bptrans.progress import count
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore, project_folder, reviewer_name
from napari_bptrans.review.editor import Editor, Undone

_WORKSPACES: weakref.WeakKeyDictionary[ViewerModel, Workspace] = weakref.WeakKeyDictionary()


def sample_folder() -> Path:
    """Holds the sample clip and its project, apart from all real work."""
    return data_folder().resolve() / "sample"


class Workspace(QObject):
    """Get a viewer's with `Workspace.of`. It has no project until the user chooses one."""

    project_changed = Signal()  # Another project, or other sources in it.
    said = Signal(str)
    review_wanted = Signal()
    replayed = Signal(object)  # What an undo or a redo did.

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.reviewer = os.environ.get("BPTRANS_REVIEWER") or read_recent().reviewer
        self.folder: Path | None = None
        self._chosen_folder: Path | None = None  # To come back to after the sample.
        self.layers = OpenLayers(viewer)
        self.model = ModelChoice()
        self.autosave = Autosave(lambda: [self.layers, self.model])
        self.jobs = Jobs(self.autosave)
        self.layers.closed.connect(self.autosave.save_soon)
        self.jobs.ended.connect(self.project_changed)
        self.layers.undo_pressed.connect(lambda: self._replay(Editor.undo, "undo", "Undone"))
        self.layers.redo_pressed.connect(lambda: self._replay(Editor.redo, "redo", "Redone"))
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.close)

    @classmethod
    def of(cls, viewer: ViewerModel) -> Workspace:
        viewer = getattr(viewer, "__wrapped__", viewer)  # Plugins are handed a proxy.
        if viewer not in _WORKSPACES:
            _WORKSPACES[viewer] = cls(viewer)
        return _WORKSPACES[viewer]

    @property
    def viewer(self) -> ViewerModel:
        return self.layers.viewer

    @property
    def current(self) -> LayerSession | None:
        return self.layers.current

    @property
    def editor(self) -> Editor:
        return self.autosave.editor

    @property
    def project(self) -> ProjectStore:
        return self.editor.project

    @property
    def is_sample(self) -> bool:
        return self.folder is not None and self.folder.is_relative_to(sample_folder())

    def project_for(self, data: Path | None) -> ProjectStore:
        """The project to put some data in: the sample's own, or one that the user has chosen."""
        if data is not None and data.resolve().is_relative_to(sample_folder()):
            if not self.is_sample:
                self._switch_to(sample_folder() / "project")
        elif self.folder is None or self.is_sample:
            folder = self._chosen_folder
            if folder is None:
                offered = suggestions(data, read_recent().projects)
                folder, self.reviewer = ProjectDialog(offered, reviewer_name(self.reviewer)).ask()
            self._switch_to(folder)
        return self.project

    def _switch_to(self, folder: Path) -> None:
        if self.jobs.any_running:
            raise ProjectError("A job is running in this project. Wait for it, or cancel it.")
        self.autosave.save()
        project = wait_for(stack_jobs.open_store(folder, self.reviewer))
        is_first, models = self.folder is None, self.model.models
        self.layers.close_all()
        if not is_first:
            wait_for(stack_jobs.close_store(self.project, self.layers.save_position))
        self.folder, self.model.table = project.folder, project.models
        self.autosave.watch(Editor(project))
        if not self.is_sample:
            self._chosen_folder = project.folder
            remember(project.folder, project.reviewer)
        self.project_changed.emit()
        if is_first and models != Models():  # One was chosen before there was a project.
            self.use_model(models.active)
        self.autosave.call(lambda: None)

    def open_project(self, folder: Path) -> None:
        """Switch to a project, new or old, at the frame where it was left."""
        self._switch_to(folder)
        if key := self.autosave.call(lambda: stack_jobs.starting_frame(self.project)):
            self.show(key)

    def open(self, path: Path) -> None:
        """Open a project, or add a file or a folder to the project and show it."""
        if folder := project_folder(path):
            self.open_project(folder)
            return
        project = self.project_for(path)
        added = self.autosave.wait_for(add_paths(project, [path]))
        if not added.sources:
            raise SourceError(added.failures[0])
        warn_of(added.failures)
        if added.recognised:  # A layer that is open may still show their old names and places.
            self.layers.close_all()
            show_info(f"The project knows {count(added.recognised, 'file')} by content.")
        self.project_changed.emit()
        key = self.autosave.call(lambda: project.position)
        self.show(key if key and key.source in added.sources else FrameId(added.sources[0], 0))

    def show(self, key: FrameId) -> LayerSession:
        """Put a frame of the project on screen, opening its source if need be."""
        session = self.layers.showing(key)
        if session is None:
            stack = self.autosave.wait_for(stack_jobs.open_stack(self.project, key.source))
            session = self.layers.browse(stack, self.editor, stack.index(key) or 0)
            warn_of([source.damage for source in stack.sources if source.damage])
        self.layers.bring_forward(session)
        session.go_to(session.stack.index(key) or 0)
        return session

    def attach(self, image: Image, *, resume: bool = False) -> LayerSession:
        """An image layer's session, with whatever work the project has on those frames.

        With ``resume``, a new session goes to the frame where the project was left.
        """
        image = getattr(image, "__wrapped__", image)
        session = self.layers.of_image(image)
        if session is None:
            if inputs := layer_inputs(image):
                job = stack_jobs.add_files(self.project_for(inputs[0].path), inputs)
            else:
                frames = layer_frames(image)
                job = stack_jobs.add_frames(self.project_for(layer_file(image)), frames)
                image = in_colour(self.viewer, image, frames)
            stack = self.autosave.wait_for(job)
            position = self.autosave.call(lambda: self.project.position)
            session = self.layers.add(image, stack, self.editor)
            warn_of([source.damage for source in stack.sources if source.damage])
            if resume and position and (index := stack.index(position)) is not None:
                session.go_to(index)
            self.project_changed.emit()
        self.layers.bring_forward(session)
        return session

    def use_model(self, model: str) -> None:
        if self.folder is None:
            self.model.choose_before_project(model)
        else:
            self.autosave.call(lambda: self.project.models.activate(model))

    def _replay(self, step: Callable[[Editor], Undone], verb: str, done: str) -> None:
        """Undo or redo. A change that is not on screen would go unnoticed, so show its frame."""
        for session in self.layers.sessions:
            session.canvas.end_stroke()
        try:
            undone = self.autosave.call(lambda: step(self.editor))
            frames, left_alone, lesions, finishing = undone
            if left_alone:
                show_info(f"{count(left_alone, 'change')} left alone: another program's is newer.")
            if finishing:
                name = self.show(FrameId(finishing.sources[0], 0)).stack.name
                now = "finished" if finishing.finished else "open for review"
                self.said.emit(f"{done}: {name} is {now} again.")
            elif lesions:
                self.said.emit(f"{done}: a change to lesion {lesions[0]}.")
            elif frames:
                self.said.emit(f"{done}: a change to {count(len(frames), 'frame')}.")
            else:
                self.said.emit(f"There is nothing to {verb}.")
            self.replayed.emit(undone)
            if frames and not (self.current and self.current.shows_any(frames)):
                self.show(frames[0])
        except BPTransError as error:
            show_error(str(error))

    def close(self) -> None:
        """Stop the jobs and save, before napari quits."""
        self.jobs.cancel_all()
        self.autosave.save_or_ask()
        if self.folder is not None:
            with suppress(BPTransError):
                self.autosave.call(self.layers.save_position)
