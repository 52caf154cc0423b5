"""The model, the device and the sensitivity that a viewer's panels share."""

from dataclasses import replace
from typing import Any, NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_bptrans.api.segmenter import Segmenter
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.model.catalogue import BUNDLED
from napari_bptrans.progress import Job
from napari_bptrans.project.model_table import ModelTable, Version


class Models(NamedTuple):
    """A project's models. ``resolved`` is what `Segmenter.load` takes for the active one."""

    active: str = BUNDLED[0]
    resolved: str = BUNDLED[0]
    versions: tuple[Version, ...] = ()

    @property
    def names(self) -> list[str]:
        tuned = [version.name for version in self.versions]
        return list(dict.fromkeys([*BUNDLED, *tuned, self.active]))


class ModelChoice(QObject):
    """It keeps a copy of the project's list of models, so that no panel waits for the store."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.table: ModelTable | None = None
        self.models = self._read = Models()
        self._settings = SegmenterSettings()
        self._loaded: tuple[SegmenterSettings, Segmenter] | None = None

    @property
    def settings(self) -> SegmenterSettings:
        return replace(self._settings, model=self.models.resolved)

    def change_settings(self, **changes: Any) -> None:
        self._settings = replace(self._settings, **changes)
        self.changed.emit()

    def choose_before_project(self, model: str) -> None:
        self._read = Models(active=model, resolved=model)
        self.show_changes()

    def load_job(self, *, with_refiner: bool = False) -> Job[Segmenter]:
        """The segmenter for the settings as they are now. The last one stays loaded."""
        return self._load(self.settings, with_refiner=with_refiner)

    def _load(self, settings: SegmenterSettings, *, with_refiner: bool) -> Job[Segmenter]:
        if (loaded := self._loaded) is None or loaded[0] != settings:
            self._loaded = loaded = settings, (yield from Segmenter.load_job(settings))
        if with_refiner:
            yield from loaded[1].load_refiner_job()
        return loaded[1]

    def flush(self) -> None:
        """A choice of model is saved at once, so nothing is ever in progress."""

    def read_changes(self) -> None:
        if (table := self.table) is not None:
            active = table.active
            self._read = Models(active, table.resolve(active), tuple(table.versions()))

    def show_changes(self) -> None:
        if self._read != self.models:
            self.models = self._read
            self.changed.emit()
