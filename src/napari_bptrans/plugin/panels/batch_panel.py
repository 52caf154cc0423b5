"""The Batch label panel: label whole folders, and hand the results over."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, ComboBox, FileEdit, FloatSpinBox, LineEdit, SpinBox
from napari.components import ViewerModel
from qtpy.QtWidgets import QFileDialog, QLabel, QWidget

from napari_bptrans.batch.labelling import label_paths
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.errors import SettingsError
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.importing import import_masks
from napari_bptrans.exchange.overlay_video import write_overlay
from napari_bptrans.exchange.report import write_report
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.panels.panel import ModelChooser, Panel
from napari_bptrans.plugin.widgets.controls import button, column, folded, form, row
from napari_bptrans.progress import Job

_FILE_SUFFIXES = {Format.COCO: ".json", Format.CSV: ".csv"}


class BatchPanel(Panel):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.folder = FileEdit(
            label="Folder", mode=FileDialogMode.EXISTING_DIRECTORY, nullable=True
        )
        self.folder.choose_btn.text = "Choose…"
        self.folder.line_edit.native.setPlaceholderText("All of this project")
        self.every = SpinBox(label="Every n-th frame", min=1, max=1000, value=1)
        self.every.tooltip = "Frames around a detection are all labelled."
        self.workers = SpinBox(
            label="Worker processes", max=256, tooltip="0 works in this process."
        )
        self.scheduler = LineEdit(
            label="Dask scheduler", tooltip="The address of a cluster to join."
        )
        self.models = ModelChooser(
            self.workspace, self.note, self.every, self.workers, self.scheduler
        )
        self.start_button = button(
            "Batch label", "A second run does only what is missing.", self._label
        )
        self.start_button.setStyleSheet("font-weight: bold; padding: 8px;")
        self.job = JobBar(self.workspace, "batch", self.start_button)

        self.format = ComboBox(label="Format", choices=[(kind.upper(), kind) for kind in Format])
        self.reviewed_only = CheckBox(text="Reviewed frames only")
        self.with_frames = CheckBox(text="Add the frames themselves")
        self.label_values = CheckBox(text="A value for each polyp, not 255")
        self.share = FloatSpinBox(label="Validation share", max=0.9, step=0.05, value=0)
        self.share.tooltip = "Above 0, whole sources are split into train and val."
        self.export_button = button("Export…", "Write the masks of the project.", self._export)
        self.report_button = button("Report…", "One HTML page on the project.", self._report)
        self.overlay_button = button(
            "Overlay video…", "The clip on screen, outlined.", self._overlay
        )
        self.import_button = button(
            "Import masks…", "A dataset or COCO folder, as accepted.", self._import
        )
        handover = column(
            row(self.export_button, self.report_button),
            row(self.overlay_button, self.import_button),
        )
        self.exchange = JobBar(self.workspace, "exchange", handover)

        self._forms = [
            form(self.folder),
            form(self.format, self.reviewed_only),
            form(self.with_frames, self.label_values, self.share),
        ]
        where, what, more = (each.native for each in self._forms)
        self.add(where, self.models, self.start_button, self.job)
        self.add(QLabel("<b>Hand over</b>"), what, folded("More", more), handover, self.exchange)
        self.add(QWidget(), stretch=1)

    def _label(self) -> None:
        self.note.say("")
        with self.note.reporting():
            paths = [Path(text)] if (text := self.folder.line_edit.value.strip()) else []
            if not paths and not any(self.workspace.project.sources):
                raise SettingsError("Choose the folder of videos and images to label.")
            settings = BatchSettings(
                self.workspace.settings, self.every.value, self.workers.value, self.scheduler.value
            )
            self.job.start(label_paths(self.workspace.project, paths, settings))

    def _save_as(self, suggestion: str, job: Callable[[Path], Job[Any]]) -> None:
        """The dialog asks before it returns a file that exists; a folder is never replaced."""
        start = self.workspace.project.folder / suggestion
        if chosen := QFileDialog.getSaveFileName(self, "Save as", str(start))[0]:
            self.exchange.start(job(Path(chosen)))

    def _export(self) -> None:
        def job(out: Path) -> Job[Any]:
            settings = ExportSettings(
                self.format.value,
                self.reviewed_only.value,
                self.label_values.value,
                self.with_frames.value,
                self.share.value,
                overwrite=out.is_file(),
            )
            return export(self.workspace.project, out, settings)

        suffix = "" if self.with_frames.value else _FILE_SUFFIXES.get(self.format.value, "")
        self._save_as(f"polyps-{self.format.value}{suffix}", job)

    def _report(self) -> None:
        project = self.workspace.project
        self._save_as(
            "report.html", lambda out: write_report(project, out, overwrite=out.is_file())
        )

    def _overlay(self) -> None:
        current, project = self.workspace.current, self.workspace.project
        if current is None or (source := current.stack.source(current.index)).is_still:
            self.exchange.note.say("Open a video first: the overlay is of the one on screen.")
            return
        name = f"{Path(source.stem).name}-overlay.mp4"
        self._save_as(
            name, lambda out: write_overlay(project, source, out, overwrite=out.is_file())
        )

    def _import(self) -> None:
        if chosen := QFileDialog.getExistingDirectory(
            self, "A folder with images and masks, or COCO"
        ):
            self.exchange.start(import_masks(self.workspace.project, Path(chosen)))
