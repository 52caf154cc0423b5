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
from napari_bptrans.paths import is_file
from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.panels.model_chooser import ModelChooser
from napari_bptrans.plugin.panels.panel import Panel
from napari_bptrans.plugin.widgets.controls import button, column, folded, form, row
from napari_bptrans.progress import Job
from napari_bptrans.project.store import ProjectStore

_FILE_SUFFIXES = {Format.COCO: ".json", Format.CSV: ".csv", Format.LESIONS: ".csv"}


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
            "Batch label", "A second run does only what is missing.", self._label, is_main=True
        )
        self.job = JobBar(self.workspace, "batch", self.start_button)

        self.format = ComboBox(label="Format", choices=[(kind.upper(), kind) for kind in Format])
        self.reviewed_only = CheckBox(text="Reviewed frames only")
        self.confirmed_only = CheckBox(text="Reviewed frames and accepted lesions only")
        self.polyps_only = CheckBox(text="Frames with a polyp only")
        self.on_screen_only = CheckBox(text="The video or folder on screen only")
        self.export_every = SpinBox(label="Every n-th frame", min=1, max=10_000, value=1)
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
            form(self.format, self.reviewed_only, self.confirmed_only, self.polyps_only),
            form(
                self.on_screen_only,
                self.export_every,
                self.with_frames,
                self.label_values,
                self.share,
            ),
        ]
        where, what, more = (each.native for each in self._forms)
        self.add(where, self.models, self.start_button, self.job)
        self.add(QLabel("<b>Hand over</b>"), what, folded("More", more), handover, self.exchange)
        self.add(QWidget(), stretch=1)

    def _label(self) -> None:
        self.note.say("")
        with self.note.reporting():
            paths = [Path(text)] if (text := self.folder.line_edit.value.strip()) else []
            if not paths and self.workspace.folder is None:
                raise SettingsError("Choose the folder of videos and images to label.")
            project = self.workspace.project_for(paths[0]) if paths else self.workspace.project
            settings = BatchSettings(
                segmenter=self.workspace.model.settings,
                every=self.every.value,
                workers=self.workers.value,
                scheduler=self.scheduler.value,
            )
            self.job.start(label_paths(project, paths, settings))

    def _save_as(self, suggestion: str, job: Callable[[ProjectStore, Path], Job[Any]]) -> None:
        """The dialog has asked before it returns a file that exists."""
        with self.exchange.note.reporting():
            project = self.workspace.project
            start = project.folder / suggestion
            if chosen := QFileDialog.getSaveFileName(self, "Save as", str(start))[0]:
                self.exchange.start(job(project, Path(chosen)))

    def _export(self) -> None:
        def job(project: ProjectStore, out: Path) -> Job[Any]:
            settings = ExportSettings(
                format=self.format.value,
                reviewed_only=self.reviewed_only.value,
                confirmed_only=self.confirmed_only.value,
                polyps_only=self.polyps_only.value,
                every=self.export_every.value,
                label_values=self.label_values.value,
                with_frames=self.with_frames.value,
                validation_share=self.share.value,
                overwrite=is_file(out),
            )
            if not self.on_screen_only.value:
                return export(project, out, settings)
            if self.workspace.current is None:
                raise SettingsError("Nothing is on screen. Open a source, or export all of them.")
            return export(project, out, settings, self.workspace.current.stack.sources)

        suffix = "" if self.with_frames.value else _FILE_SUFFIXES.get(self.format.value, "")
        self._save_as(f"polyps-{self.format.value}{suffix}", job)

    def _report(self) -> None:
        self._save_as(
            "report.html", lambda project, out: write_report(project, out, overwrite=is_file(out))
        )

    def _overlay(self) -> None:
        current = self.workspace.current
        if current is None or (source := current.stack.source(current.index)).is_still:
            self.exchange.note.say("Open a video first: the overlay is of the one on screen.")
            return
        self._save_as(
            f"{Path(source.stem).name}-overlay.mp4",
            lambda project, out: write_overlay(project, source, out, overwrite=is_file(out)),
        )

    def _import(self) -> None:
        chosen = QFileDialog.getExistingDirectory(self, "A folder with images and masks, or COCO")
        if chosen:
            with self.exchange.note.reporting():
                project = self.workspace.project_for(Path(chosen))
                self.exchange.start(import_masks(project, Path(chosen)))
