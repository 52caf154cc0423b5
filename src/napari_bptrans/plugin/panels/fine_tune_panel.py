"""The Fine-tune panel."""

from typing import Any

from magicgui.widgets import FloatSpinBox
from napari.components import ViewerModel
from qtpy.QtCore import QTimer

from napari_bptrans.batch.labelling import label_paths
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.inference.devices import block_triton_import
from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.panels.panel import Panel
from napari_bptrans.plugin.widgets.controls import Listing, Note, button, form, plain_tip, row
from napari_bptrans.plugin.widgets.learning_plot import LearningPlot
from napari_bptrans.plugin.widgets.tasks import Task
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.training.finetune.reviewed_frames import check_enough, choose_frames
from napari_bptrans.training.settings import FineTuneSettings

_WORSE_SHOWN = 5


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
        self.start_button.setStyleSheet("font-weight: bold; padding: 8px;")
        self.job = JobBar(self.workspace, "fine-tune", self.start_button)
        self.plot = LearningPlot()
        self.worse = Note()
        self.versions = Listing()
        self.use_button = button("Use this model", "Switch to it, or roll back.", self._use)
        self.again_button = button(
            "Predict again",
            "Label the unreviewed frames with the active model.",
            self._predict_again,
        )
        self.again = JobBar(self.workspace, "batch", self.again_button)
        self.add(
            self.material, self._form.native, self.start_button, self.plot, self.job, self.worse
        )
        self.add(self.versions, stretch=1)
        self.add(row(self.use_button, self.again_button), self.again)
        self._names: list[str] = []
        self._counting: Task | None = None
        self._counted: object = None
        self._watch = QTimer(self)
        self._watch.timeout.connect(self._count_material)
        self.job.progressed.connect(self.plot.extend)
        self.job.succeeded.connect(self._show_verdict)
        self.workspace.model.changed.connect(self._show_versions)
        self._show_versions()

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
        elif not (self._counting and self._counting.is_running):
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
        self.worse.say("")
        settings = FineTuneSettings(
            device=self.workspace.model.settings.device, minutes=self.minutes.value
        )
        with self.job.note.reporting():
            self.job.start(_fine_tune(self.workspace.project, settings))

    def _show_verdict(self, result: Any) -> None:
        lines = [
            f"{name}: {old:.2f} to {new:.2f}" for name, old, new in result.verdict.worse_frames
        ]
        lines = ["Frames that got worse:", *lines[:_WORSE_SHOWN]] if lines else []
        if result.active:
            lines.append("Press Predict again to redo the unreviewed frames with it.")
        self.worse.say("\n".join(lines))

    def _show_versions(self) -> None:
        models = self.workspace.model.models
        versions = {version.name: version for version in models.versions}
        self._names = models.names
        texts = [f"{name} (active)" if name == models.active else name for name in self._names]
        for number, name in enumerate(self._names):
            if version := versions.get(name):
                texts[number] += (
                    f": {version.verdict}\nfrom {version.parent}, {count(version.frames, 'frame')}"
                )
        self.versions.fill(texts)
        for number, name in enumerate(self._names):
            if item := self.versions.item(number):
                item.setToolTip(plain_tip(versions[name].summary) if name in versions else "")
        self.versions.setCurrentRow(self._names.index(models.active))

    def _use(self) -> None:
        with self.note.reporting():
            self.workspace.use_model(self._names[self.versions.currentRow()])

    def _predict_again(self) -> None:
        settings = BatchSettings(segmenter=self.workspace.model.settings)
        with self.again.note.reporting():
            self.again.start(label_paths(self.workspace.project, [], settings))


def _material(project: ProjectStore) -> Job[str]:
    """What a fine-tune would use, or why there cannot be one yet."""
    yield Progress("Counting reviewed frames")
    chosen, absent = choose_frames(project)
    check_enough(chosen, absent)
    polyps, sources = sum(has_polyp for _, has_polyp in chosen), {key.source for key, _ in chosen}
    text = (
        f"{count(len(chosen), 'reviewed frame')} from {count(len(sources), 'file')}: {polyps:,} "
        "with a polyp. About a quarter are held out to judge the result."
    )
    if absent:
        text += f" {absent:,} more are left out, since their source is missing."
    return text


def _fine_tune(project: ProjectStore, settings: FineTuneSettings) -> Job[Any]:
    yield Progress("Loading torch")
    block_triton_import()
    from napari_bptrans.training.finetune.job import fine_tune  # Seconds, so not on the GUI thread.

    return (yield from fine_tune(project, settings))
