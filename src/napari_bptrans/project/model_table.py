"""The models that were fine-tuned in a project, and which model is active."""

from pathlib import Path
from typing import NamedTuple

from napari_bptrans import paths
from napari_bptrans.errors import ModelError
from napari_bptrans.model.catalogue import BUNDLED
from napari_bptrans.project.database import Database


class Version(NamedTuple):
    """A fine-tuned model. Its file holds the full record: frames, settings and verdict."""

    name: str
    parent: str
    created: str
    frames: int
    verdict: str
    summary: str


class ModelTable:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder / "models"

    def versions(self) -> list[Version]:
        rows = self._database.query("SELECT * FROM models ORDER BY rowid")
        return [Version(**dict(row)) for row in rows]

    def names(self) -> list[str]:
        return [*BUNDLED, *(version.name for version in self.versions())]

    @property
    def active(self) -> str:
        return self._database.setting("active model") or BUNDLED[0]

    def activate(self, model: str) -> None:
        """Make a named model, or a checkpoint that lies elsewhere, the default."""
        if model not in self.names():
            if not paths.is_file(Path(model)):
                raise ModelError(
                    f"There is no model {model}. "
                    f"Choose {', '.join(self.names())} or the path of a checkpoint."
                )
            model = str(Path(model).resolve())
        self._database.set_setting("active model", model)

    def path(self, name: str) -> Path:
        return self._folder / f"{name}.safetensors"

    def resolve(self, model: str | None) -> str:
        """What `Segmenter.load` takes for a name, a path, or None for the active model."""
        model = model or self.active
        return str(self.path(model)) if model in self.names() and model not in BUNDLED else model

    def next_name(self) -> str:
        number = len(self.versions()) + 1
        while paths.exists(self.path(f"tuned-{number}")):
            number += 1
        return f"tuned-{number}"

    def add(self, version: Version, *, activate: bool) -> None:
        """List a model whose file is whole."""
        with self._database.writing() as connection:
            connection.execute("INSERT INTO models VALUES (?, ?, ?, ?, ?, ?)", version)
            if activate:
                self.activate(version.name)
