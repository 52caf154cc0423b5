"""The Segment polyps panel."""

from magicgui.widgets import SpinBox
from napari.components import ViewerModel
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_bptrans.api.segmenter import Segmenter
from napari_bptrans.batch.engine import LocalEngine
from napari_bptrans.batch.labelling import Summary, label_frames
from napari_bptrans.batch.sensitivity import apply_sensitivity
from napari_bptrans.errors import SettingsError
from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.panels.layer_chooser import LayerChooser
from napari_bptrans.plugin.panels.model_chooser import ModelChooser
from napari_bptrans.plugin.panels.panel import Panel
from napari_bptrans.plugin.widgets.controls import Note, button, column, is_seen, row
from napari_bptrans.progress import Job
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.sources.pixels import MAX_FRAMES

_SLIDER_MS = 300  # A slider that is still for this long has been let go.


class SegmentPanel(Panel):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.layers = LayerChooser(self.workspace)
        self.models = ModelChooser(self.workspace, self.note)
        self.first = SpinBox(max=MAX_FRAMES, tooltip="The first frame of the range.")
        self.last = SpinBox(max=MAX_FRAMES, value=100, tooltip="The last frame of the range.")
        self.all_button = button(
            "Segment all frames", "Results appear as they come.", self._all, is_main=True
        )
        self.frame_button = button("This frame", "Segment the frame on screen.", self._this_frame)
        self.range_button = button(
            "Range", "Segment from the first number to the second.", self._range
        )
        runs = column(
            self.all_button,
            row(self.frame_button, self.range_button, self.first.native, self.last.native),
        )
        self.job = JobBar(self.workspace, "segment", runs)
        self.job.succeeded.connect(self._suggest_review)
        self._hint = Note("Open a video or a folder of images, then press Segment all frames.")
        self.add(self.layers, self.models, runs, self.job, self._hint)
        self.add(QWidget(), stretch=1)
        self._began_at: object = None
        self._slider_at_rest = QTimer(self)
        self._slider_at_rest.setSingleShot(True)
        self._slider_at_rest.setInterval(_SLIDER_MS)
        self._slider_at_rest.timeout.connect(self._apply_sensitivity)
        self.models.sensitivity.changed.connect(lambda: self._slider_at_rest.start())

    def _apply_sensitivity(self) -> None:
        """Redraw the source on screen from stored evidence, which needs no network."""
        if self.job.is_running:
            self._slider_at_rest.start()
        elif current := self.workspace.current:
            stack, settings = current.stack, self.workspace.model.settings
            self.job.start(apply_sensitivity(stack.project, stack.sources, settings))

    def _all(self) -> None:
        self._start(slice(None))

    def _this_frame(self) -> None:
        self._start(None)

    def _range(self) -> None:
        self._start(slice(self.first.value, self.last.value + 1))

    def _start(self, wanted: slice | None) -> None:
        self.note.say("")
        with self.note.reporting():
            session = self.layers.attach()
            stack = session.stack
            indices = range(len(stack))[wanted or slice(session.index, session.index + 1)]
            if not indices:
                raise SettingsError(f"That range is empty. Frames run from 0 to {len(stack) - 1}.")
            self._hint.say("")
            self._began_at = self._position()
            self.job.start(_segment(stack, indices, self.workspace.model.load_job()))

    def _suggest_review(self, summary: object) -> None:
        if not isinstance(summary, Summary):
            return
        self._hint.say(
            f"Ran on {summary.device}. Review has the lesions, the timeline and the tools that "
            "correct a mask; it is in Plugins > BP-Trans."
        )
        current = self.workspace.current
        is_whole = current is not None and current.stack.frame_status["state"].all()
        is_waiting = is_seen(self) and self._began_at == self._position()
        if is_whole and is_waiting and not summary.failures:
            self.workspace.review_wanted.emit()

    def _position(self) -> object:
        """It changes if the user looks around or corrects, and must then not be moved on."""
        current = self.workspace.current
        return current and (current, current.index, current.labels.mode)


def _segment(stack: SourceStack, indices: range, loading: Job[Segmenter]) -> Job[Summary]:
    engine = LocalEngine((yield from loading), stack.project.sources.open)
    spans = [(stack.project.sources[number], frames) for number, frames in stack.spans(indices)]
    return (yield from label_frames(stack.project, engine, lambda: spans))
