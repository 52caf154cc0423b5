"""The Fine-tune panel."""

from pathlib import Path
from typing import Any

from magicgui.widgets import FloatSpinBox
from napari.components import ViewerModel
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QTabWidget

from napari_bptrans.batch.relabelling import Relabelled, relabel
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.inference.devices import block_triton_import
from napari_bptrans.plugin.panels.fine_tune_lists import ChangedList, ModelList, SuggestionList
from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.panels.panel import Panel
from napari_bptrans.plugin.widgets.controls import Note, button, column, form, is_seen
from napari_bptrans.plugin.widgets.learning_plot import LearningPlot
from napari_bptrans.plugin.widgets.tasks import Task
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.training.finetune.reviewed_frames import list_reviewed
from napari_bptrans.training.settings import FineTuneSettings

_WORSE_SHOWN = 3
_NEXT_STEP = "font-weight: bold; padding: 8px;"


class FineTunePanel(Panel):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.material = Note()
        self.minutes = FloatSpinBox(
            label="Time budget, minutes",
            value=FineTuneSettings.minutes,
            min=0.05,
            max=600,
            step=0.5,
        )
        self._form = form(self.minutes)
        self.start_button = button("Fine-tune", "You can go on correcting meanwhile.", self._start)
        self.start_button.setStyleSheet(_NEXT_STEP)
        self.job = JobBar(self.workspace, "fine-tune", self.start_button)
        self.plot = LearningPlot()
        self.worse = Note()
        self.again_button = button(
            "Predict again",
            "Label the unreviewed frames with the active model, and list what changed.",
            self._predict_again,
        )
        self.again = JobBar(self.workspace, "batch", self.again_button)
        self.versions = ModelList(self.workspace)
        self.use_button = button("Use this model", "Switch to it, or roll back.", self._use)
        self.suggestions, self.changes = SuggestionList(self.workspace), ChangedList()
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.addTab(self.suggestions, "Correct next")
        self.tabs.addTab(self.changes, "Changed")
        self.tabs.addTab(column(self.versions, self.use_button), "Rounds and models")
        self.plot.setVisible(self.job.is_running)
        self.add(self.material, self._form.native, self.start_button, self.plot, self.job)
        self.add(self.worse, self.again_button, self.again)
        self.add(self.tabs, stretch=1)
        self._counting: Task | None = None
        self._counted: object = None
        self._changes_folder: Path | None = None
        self._watch = QTimer(self)
        self._watch.timeout.connect(self._count_material)
        self.job.progressed.connect(self.plot.extend)
        self.job.succeeded.connect(self._show_verdict)
        self.again.succeeded.connect(self._show_changes)
        self.suggestions.chosen.connect(self._go_to)
        self.changes.chosen.connect(self._go_to)
        self.workspace.model.changed.connect(self._show_model)
        self.workspace.project_changed.connect(self._forget_other_project)
        self._show_model()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._watch.start(1000)
        self._count_material()

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self._watch.stop()

    def _count_material(self) -> None:
        if self.workspace.folder is None:
            self.material.say("Segment some frames and correct them first.")
        elif is_seen(self) and not (self._counting and self._counting.is_running):
            self._counting = Task(self._count_if_changed(self.workspace.project))
            self._counting.ended.connect(self._show_material)

    def _count_if_changed(self, project: ProjectStore) -> Job[str | None]:
        state = project, project.frames.stamp()
        if state == self._counted:
            return None
        self._counted = state
        return (yield from _material(project))

    def _show_material(self) -> None:
        if self._counting and (text := self._counting.error or self._counting.result):
            self.material.say(str(text))

    def _start(self) -> None:
        self.plot.clear()
        self.plot.show()
        self.worse.say("")
        settings = FineTuneSettings(
            device=self.workspace.model.settings.device, minutes=self.minutes.value
        )
        with self.job.note.reporting():
            self.job.start(_fine_tune(self.workspace.project, settings))

    def _show_verdict(self, result: Any) -> None:
        self.plot.hide()
        worse = result.verdict.worse_frames[:_WORSE_SHOWN]
        lines = [f"{name}: {old:.2f} to {new:.2f}" for name, old, new in worse]
        self.worse.say("\n".join(["Frames that got worse:", *lines]) if lines else "")
        self.again_button.setStyleSheet(_NEXT_STEP if result.active else "")

    def _show_model(self) -> None:
        name = Path(self.workspace.model.models.active).stem
        self.again_button.setText(f"Predict again with {name}".replace("&", "&&"))

    def _use(self) -> None:
        with self.note.reporting():
            self.workspace.use_model(self.versions.chosen)

    def _predict_again(self) -> None:
        settings = BatchSettings(segmenter=self.workspace.model.settings)
        self.again_button.setStyleSheet("")
        with self.again.note.reporting():
            self.again.start(relabel(self.workspace.project, settings))

    def _show_changes(self, result: object) -> None:
        if isinstance(result, Relabelled) and result.labelled:  # Batch label shares the job's name.
            self.worse.say("")
            self.changes.show_frames(result.largest)
            self._changes_folder = self.workspace.folder
            self.tabs.setCurrentWidget(self.changes)

    def _forget_other_project(self) -> None:
        if self._changes_folder != self.workspace.folder:
            self.changes.show_frames([])

    def _go_to(self, key: FrameId) -> None:
        with self.note.reporting():
            self.workspace.show(key)


def _material(project: ProjectStore) -> Job[str]:
    """What a fine-tune would use, or why there cannot be one yet."""
    reviewed = yield from list_reviewed(project)
    reviewed.check_enough()
    return str(reviewed)


def _fine_tune(project: ProjectStore, settings: FineTuneSettings) -> Job[Any]:
    yield Progress("Loading torch")
    block_triton_import()
    from napari_bptrans.training.finetune.job import fine_tune  # Seconds, so not on the GUI thread.

    return (yield from fine_tune(project, settings))
