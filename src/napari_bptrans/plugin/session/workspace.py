"""What the panels of one viewer share: the project, its layers, the model and the running jobs.

It outlives the panels, so closing one loses nothing.
"""

import weakref
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.notifications import show_warning
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from napari_bptrans.errors import ProjectError, SourceError
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.locations import data_folder
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.layers.placement import in_colour, layer_frames
from napari_bptrans.plugin.layers.stacks import FrameStack
from napari_bptrans.plugin.session.autosave import Autosave
from napari_bptrans.plugin.session.loaded_model import LoadedModel
from napari_bptrans.plugin.widgets.tasks import Task, wait_for
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.adding import add_array, add_inputs, add_paths
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore, project_folder
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.sources.files import Input

_TICK_MS = 250
_WORKSPACES: "weakref.WeakKeyDictionary[ViewerModel, Workspace]" = weakref.WeakKeyDictionary()


class Workspace(QObject):
    """Get a viewer's with `Workspace.of`."""

    project_changed = Signal()  # Another project, or other sources or models in it.
    view_changed = Signal()  # Another frame or layer, or news of the current one.
    layers_changed = Signal()
    settings_changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = weakref.ref(viewer)
        self.project = ProjectStore(data_folder() / "default project", create=True)
        self.sessions: list[LayerSession] = []  # The current one is the last.
        self.tasks: dict[str, Task] = {}
        self.autosave = Autosave()
        self.model = LoadedModel()
        self._settings = SegmenterSettings()
        self._browsed: Image | None = None  # The layer that `show` made, and will replace.
        self._position: FrameId | None = None
        self._has_caption = False
        self.view_changed.connect(self._show_caption)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        viewer.layers.events.removed.connect(self._layer_removed)
        viewer.layers.selection.events.active.connect(self._layer_selected)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.close)

    @classmethod
    def of(cls, viewer: ViewerModel) -> "Workspace":
        viewer = getattr(viewer, "__wrapped__", viewer)  # Plugins are handed a proxy.
        if viewer not in _WORKSPACES:
            _WORKSPACES[viewer] = cls(viewer)
        return _WORKSPACES[viewer]

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    @property
    def current(self) -> LayerSession | None:
        return self.sessions[-1] if self.sessions else None

    @property
    def settings(self) -> SegmenterSettings:
        """The active model, with the device and the sensitivity chosen in any panel."""
        return replace(self._settings, model=self.project.models.resolve(None))

    def change_settings(self, **changes: Any) -> None:
        self._settings = replace(self._settings, **changes)
        self.settings_changed.emit()

    def use_model(self, model: str) -> None:
        self.project.models.activate(model)
        self.project_changed.emit()

    def open(self, path: Path) -> None:
        """Open a project, or add a file or a folder to this one and show it."""
        if folder := project_folder(path):
            self.open_project(folder)
            return
        added = wait_for(add_paths(self.project, [path]))
        if not added.sources:
            raise SourceError(added.failures[0])
        warn_of(added.failures)
        self.project_changed.emit()
        position = self.project.position
        self.show(
            position
            if position and position.source in added.sources
            else FrameId(added.sources[0], 0)
        )

    def open_project(self, folder: Path) -> None:
        """Switch to a project, new or old, at the frame where it was left."""
        if any(task.is_running for task in self.tasks.values()):
            raise ProjectError("A job is running in this project. Wait for it, or cancel it.")
        if not self.autosave.save():
            raise ProjectError(self.autosave.problem)
        project = ProjectStore(folder, create=True)
        for session in list(self.sessions):
            self._detach(session)
        self._remove_browsed()
        self.project.close()
        self.project, self._position = project, project.position
        self.project_changed.emit()
        first = next((s for s in project.sources if project.sources.is_available(s)), None)
        if self._position and project.sources.is_available(project.sources[self._position.source]):
            self.show(self._position)
        elif first:
            self.show(FrameId(first.id, 0))

    def show(self, key: FrameId) -> LayerSession:
        """Put a frame of the project on screen, opening its source if need be."""
        session = next((a for a in self.sessions if a.stack.index(key) is not None), None)
        if session is None:
            stack = wait_for(self._opened_stack(self.project.sources[key.source]))
            self._remove_browsed()
            first = stack.sources[0]
            inputs = [Input(s.path, s.name, s.collection) for s in stack.sources if s.path]
            frames = stack.frames if inputs else self.project.sources.open(first)
            data = FrameStack(frames, stack.shape, has_time=len(stack) > 1, inputs=inputs)
            name = first.collection if first.is_still and data.has_time else first.name
            self._browsed = Image(data, **data.display(name))
            self.viewer.layers.append(self._browsed)
            session = self._annotate(self._browsed, stack)
            self.viewer.reset_view()
        self._bring_forward(session)
        session.go_to(session.stack.index(key) or 0)
        return session

    def _opened_stack(self, source: SourceRecord) -> Job[SourceStack]:
        yield Progress(f"Opening {source.name}")
        self.project.sources.open(source).close()
        return SourceStack(self.project, self.project.sources.stacked_with(source))

    def attach(self, image: Image) -> LayerSession:
        """An image layer's annotation, with whatever work the project has on those frames."""
        image = getattr(image, "__wrapped__", image)
        session = next((a for a in self.sessions if a.image is image), None)
        if session is None:
            if not (isinstance(image.data, FrameStack) and image.data.inputs):
                image = in_colour(self.viewer, image, layer_frames(image))
            session = self._annotate(image, wait_for(self._layer_stack(image)))
            self.project_changed.emit()
        self._bring_forward(session)
        return session

    def _layer_stack(self, image: Image) -> Job[SourceStack]:
        yield Progress(f"Reading {image.name}")
        if not (isinstance(image.data, FrameStack) and image.data.inputs):
            return SourceStack(self.project, [add_array(self.project, layer_frames(image))])
        added = yield from add_inputs(self.project, image.data.inputs)
        if added.failures:
            raise SourceError(added.failures[0])
        sources = [self.project.sources[added.ids[item.path]] for item in image.data.inputs]
        return SourceStack(self.project, sources)

    def _annotate(self, image: Image, stack: SourceStack) -> LayerSession:
        session = LayerSession(self.viewer, image, stack)
        session.changed.connect(self.view_changed)
        session.edited.connect(self._save_now)
        image.events.data.connect(self._data_replaced)
        session.labels.events.data.connect(self._data_replaced)
        self.sessions.append(session)
        self.autosave.watch(session.editor)
        self._timer.start(_TICK_MS)
        warn_of([source.damage for source in stack.sources if source.damage])
        return session

    def _bring_forward(self, session: LayerSession) -> None:
        self.sessions.sort(key=lambda each: each is session)
        session.show_layers()
        self.view_changed.emit()

    def _detach(self, session: LayerSession) -> None:
        self._remember_position()
        self.sessions.remove(session)
        session.close()
        self.autosave.release(session.editor)
        for layer in session.layers:
            # Labels that were given other data are the user's own now.
            is_ours = layer is not session.labels or layer.data is session.masks
            if is_ours and layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        if not (self.sessions or self.autosave.problem):
            self._timer.stop()
        self.view_changed.emit()

    def _remove_browsed(self) -> None:
        if self._browsed is not None and self._browsed in self.viewer.layers:
            self.viewer.layers.remove(self._browsed)
        self._browsed = None

    def _layer_removed(self, event: Any) -> None:
        self._drop(event.value)
        self.layers_changed.emit()

    def _data_replaced(self, event: Any) -> None:
        self._drop(event.source)

    def _drop(self, layer: object) -> None:
        for session in list(self.sessions):
            if layer is session.image or layer is session.labels:
                self._detach(session)

    def _layer_selected(self, event: Any) -> None:
        self.sessions.sort(key=lambda each: event.value in (each.image, *each.layers))
        self.view_changed.emit()
        self.layers_changed.emit()

    def _show_caption(self) -> None:
        """On the canvas, so that a frame's state is in sight whichever panel is."""
        overlay, caption = self.viewer.canvas.overlays.text, self.current and self.current.caption()
        if caption or self._has_caption:
            overlay.update({"text": caption or "", "visible": bool(caption)})
        self._has_caption = bool(caption)

    def _save_now(self) -> None:
        self.autosave.save()
        self._follow_store()

    def _follow_store(self) -> None:
        with suppress(ProjectError):  # Saving reports it, and the next tick reads again.
            for session in self.sessions:
                session.follow_store()

    def _tick(self) -> None:
        self.autosave.tick()
        self._follow_store()
        if self.current and not self.autosave.problem:
            self._remember_position()

    def _remember_position(self) -> None:
        if self.current and (key := self.current.stack.key(self.current.index)) != self._position:
            self._position = key
            with suppress(ProjectError):  # A project that is only being looked at may be read-only.
                self.project.remember_position(key)

    def start(self, name: str, job: Job[Any]) -> Task:
        """Run a job that belongs to the project. It sees every edit made so far."""
        self.autosave.save()
        self.tasks[name] = task = Task(job)
        task.ended.connect(self._follow_store)
        task.ended.connect(self.project_changed)
        return task

    def close(self) -> None:
        """Stop the jobs and save, before napari quits."""
        self._timer.stop()
        for task in self.tasks.values():
            task.cancel()
        self.autosave.save_or_ask()
        self._remember_position()
        for task in self.tasks.values():
            task.wait(10)


def warn_of(problems: list[str]) -> None:
    if problems:
        show_warning(problems[0] + f" ({len(problems) - 1:,} more like it.)" * (len(problems) > 1))
