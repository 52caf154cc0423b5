"""`open_project`: the whole loop from Python. The command line calls it too."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from napari_bptrans.api.arguments import PathLike, as_path, as_paths
from napari_bptrans.api.context import Context, OnProgress, report_failures, run
from napari_bptrans.api.frame import Frame
from napari_bptrans.api.lesion import Lesion, lesions_of
from napari_bptrans.api.source import Source, Sources
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.errors import SettingsError
from napari_bptrans.exchange.settings import ExportSettings, Format, ImportSettings
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.model.catalogue import find_model
from napari_bptrans.progress import count
from napari_bptrans.project.model_table import Version
from napari_bptrans.project.relinking import find_sources, relink, remove_sources
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.editor import Undone
from napari_bptrans.review.queue import review_queue
from napari_bptrans.review.rounds import Round, list_rounds
from napari_bptrans.review.status import list_sources, project_status
from napari_bptrans.training.settings import FineTuneSettings

# Jobs are imported where they run: torch, ONNX Runtime and PyAV take seconds to load.
if TYPE_CHECKING:
    from napari_bptrans.batch.labelling import Summary
    from napari_bptrans.batch.relabelling import Relabelled
    from napari_bptrans.exchange.exporting import Exported
    from napari_bptrans.exchange.importing import Imported
    from napari_bptrans.exchange.written_file import WrittenFile
    from napari_bptrans.training.finetune.job import FineTuned

_MOST_SUGGESTED = 500
_FORMAT_OF_SUFFIX = {"": Format.PNG, ".json": Format.COCO, ".csv": Format.CSV}


def open_project(path: PathLike, *, reviewer: str | None = None, create: bool = True) -> Project:
    """Open a project's folder.

    Parameters
    ----------
    reviewer
        The name that goes with each review. The default is ``BPTRANS_REVIEWER``, or the login name.
    create
        Make the project if it is not there.
    """
    return Project(ProjectStore(as_path(path), create=create, reviewer=reviewer))


class Project:
    """An open project. Close it, or use it in a ``with`` block.

    Each long call takes ``progress``, a function that is given records with ``stage``, ``done``
    and ``total``. An exception from it cancels the call.

    Attributes
    ----------
    sources
        The videos and the folders of stills, by name.
    """

    def __init__(self, store: ProjectStore) -> None:
        self._context = Context(store)
        self.folder: Path = store.folder
        self.reviewer: str = store.reviewer
        self.sources = Sources(self._context)

    @property
    def lesions(self) -> list[Lesion]:
        """Those of every source, rejected ones too."""
        return lesions_of(self._context)

    def segment(
        self,
        inputs: PathLike | Iterable[PathLike] | None = None,
        *,
        model: PathLike | None = None,
        device: str = "auto",
        sensitivity: float = 0.5,
        every: int = 1,
        workers: int = 0,
        scheduler: str = "",
        clips: float | None = None,
        progress: OnProgress = None,
    ) -> Summary:
        """Label videos, images and folders; with none, all that the project has.

        Only what is missing is done, and human work is never replaced. ``model`` defaults to the
        active one. With ``clips``, each folder of stills is a video of that many frames a second.
        """
        from napari_bptrans.batch.labelling import label_paths

        store = self._context.store
        segmenter = SegmenterSettings(
            model=store.models.resolve(_model_name(model)), device=device, sensitivity=sensitivity
        )
        settings = BatchSettings(
            segmenter=segmenter, every=every, workers=workers, scheduler=scheduler, clips=clips
        )
        places = [] if inputs is None else as_paths(inputs)
        summary = run(label_paths(store, places, settings), progress)
        report_failures(summary, summary.failures, did_some=summary.labelled + summary.kept > 0)
        return summary

    def fine_tune(
        self,
        *,
        minutes: float = FineTuneSettings.minutes,
        model: PathLike | None = None,
        validate: PathLike | None = None,
        device: str = "auto",
        learning_rate: float = FineTuneSettings.learning_rate,
        seed: int = 0,
        progress: OnProgress = None,
    ) -> FineTuned | None:
        """Learn from every review. The result becomes active if it is ahead.

        Under torchrun, every process but the main one gets None.
        """
        store = self._context.store
        settings = FineTuneSettings(
            model=_model_name(model),
            device=device,
            minutes=minutes,
            validate=None if validate is None else as_path(validate),
            learning_rate=learning_rate,
            seed=seed,
        )
        from napari_bptrans.inference.devices import block_triton_import

        block_triton_import()
        from napari_bptrans.training.finetune.job import fine_tune

        return run(fine_tune(store, settings), progress)

    def relabel(self, *, device: str = "auto", progress: OnProgress = None) -> Relabelled:
        """Label the unreviewed frames again with the active model, and say what changed."""
        from napari_bptrans.batch.relabelling import relabel

        store = self._context.store
        segmenter = SegmenterSettings(model=store.models.resolve(None), device=device)
        relabelled = run(relabel(store, BatchSettings(segmenter=segmenter)), progress)
        report_failures(relabelled, relabelled.failures, did_some=relabelled.labelled > 0)
        return relabelled

    def worth_correcting(self, most: int = 10) -> list[Frame]:
        """The unreviewed frames that are likeliest to be wrong, and unlike each other."""
        if not isinstance(most, int) or not 1 <= most <= _MOST_SUGGESTED:
            raise SettingsError(
                f"most is {most!r}. Give a whole number from 1 to {_MOST_SUGGESTED}."
            )
        keys = run(review_queue(self._context.store, most), None)
        return [Frame(self._context, key) for key in keys]

    def rounds(self) -> dict[str, Round]:
        """By model: how much correcting its masks needed."""
        return run(list_rounds(self._context.store), None)

    @property
    def models(self) -> list[str]:
        """The bundled models, and those that were tuned in this project."""
        return self._context.store.models.names()

    @property
    def tuned_models(self) -> list[Version]:
        """Each with its parent, its date and its verdict."""
        return self._context.store.models.versions()

    @property
    def active_model(self) -> str:
        return self._context.store.models.active

    def use_model(self, model: PathLike, *, progress: OnProgress = None) -> None:
        """Make a model the default. No mask changes until `segment` runs again."""
        models, name = self._context.store.models, _model_name(model)
        run(find_model(models.resolve(name)), progress)
        models.activate(name or models.active)

    def export(
        self,
        out: PathLike,
        *,
        format: str | None = None,
        reviewed_only: bool = False,
        confirmed_only: bool = False,
        sources: str | Iterable[str] = (),
        polyps_only: bool = False,
        every: int = 1,
        label_values: bool = False,
        with_frames: bool = False,
        validation_share: float = 0.0,
        overwrite: bool = False,
        progress: OnProgress = None,
    ) -> Exported:
        """Write the masks. With no ``format``, .json is coco, .csv is csv, and a folder png."""
        from napari_bptrans.exchange.exporting import export

        store, path = self._context.store, as_path(out)
        settings = ExportSettings(
            format=_format(format, path),
            reviewed_only=reviewed_only,
            confirmed_only=confirmed_only,
            polyps_only=polyps_only,
            every=every,
            label_values=label_values,
            with_frames=with_frames,
            validation_share=validation_share,
            overwrite=overwrite,
        )
        names = [sources] if isinstance(sources, str) else sources
        chosen = {source.id: source for name in names for source in find_sources(store, name)}
        exported = run(export(store, path, settings, list(chosen.values())), progress)
        report_failures(exported, exported.failures, did_some=exported.frames > 0)
        return exported

    def import_masks(
        self,
        dataset: PathLike,
        *,
        images: PathLike | None = None,
        categories: str | Iterable[str] = (),
        background: str | None = None,
        unlabelled_is_clear: bool = False,
        replace: bool = False,
        clips: float | None = None,
        progress: OnProgress = None,
    ) -> Imported:
        """Add the masks of a dataset or a COCO file. Only what a person labelled is accepted."""
        from napari_bptrans.exchange.importing import import_masks

        settings = ImportSettings(
            images=None if images is None else as_path(images),
            categories=(categories,) if isinstance(categories, str) else tuple(categories),
            background=background,
            unlabelled_is_clear=unlabelled_is_clear,
            replace=replace,
            clips=clips,
        )
        imported = run(import_masks(self._context.store, as_path(dataset), settings), progress)
        did_some = any([imported.accepted, imported.predicted, imported.propagated, imported.kept])
        report_failures(imported, imported.failures, did_some=did_some)
        return imported

    def report(
        self, out: PathLike, *, overwrite: bool = False, progress: OnProgress = None
    ) -> WrittenFile:
        """Write one self-contained HTML page on the project."""
        from napari_bptrans.exchange.report import write_report

        written = run(
            write_report(self._context.store, as_path(out), overwrite=overwrite), progress
        )
        report_failures(written, written.failures, did_some=True)
        return written

    def overlay(
        self,
        source: Source | PathLike,
        out: PathLike,
        *,
        overwrite: bool = False,
        progress: OnProgress = None,
    ) -> WrittenFile:
        """Write an MP4 of one video with its polyps outlined."""
        from napari_bptrans.exchange.overlay_video import find_clip, write_overlay

        store = self._context.store
        name = source.name if isinstance(source, Source) else str(source)
        job = write_overlay(store, find_clip(store, name), as_path(out), overwrite=overwrite)
        written = run(job, progress)
        report_failures(written, written.failures, did_some=True)
        return written

    def status(self) -> dict[str, Any]:
        """Frames counted by source and state, as ``bptrans status --json`` prints them."""
        return project_status(self._context.store)

    def list_sources(self) -> list[dict[str, Any]]:
        """Where each source's file is, and what is wrong with it."""
        return list_sources(self._context.store)

    def relink_source(self, name: str, path: PathLike, *, progress: OnProgress = None) -> str:
        """Point a source at its file's or folder's new place. Returns what was done."""
        self._context.close_reader()
        return run(relink(self._context.store, name, as_path(path)), progress)

    def remove_source(self, name: str, *, with_reviews: bool = False) -> str:
        """Take a source out. One with reviews needs ``with_reviews``, and is backed up first."""
        self._context.close_reader()
        return remove_sources(self._context.store, name, confirmed=with_reviews)

    def undo(self) -> Undone:
        """Take back the last edit made through this object, except where another has followed."""
        return self._context.editor.undo()

    def redo(self) -> Undone:
        return self._context.editor.redo()

    def close(self) -> None:
        self._context.close()

    def __enter__(self) -> Self:
        self._context.check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        holds = "closed" if self._context.is_closed else count(len(self.sources), "source")
        return f"<Project {str(self.folder)!r}: {holds}, reviewer {self.reviewer!r}>"


def _model_name(model: PathLike | None) -> str | None:
    return model if model is None or isinstance(model, str) else str(as_path(model))


def _format(name: str | None, out: Path) -> Format:
    if name is None:
        if out.suffix.lower() not in _FORMAT_OF_SUFFIX:
            raise SettingsError(
                f"{out.name} does not tell the format. Give one of {', '.join(Format)}."
            )
        return _FORMAT_OF_SUFFIX[out.suffix.lower()]
    if str(name).lower() not in Format:
        raise SettingsError(f"There is no format {name!r}. Choose one of {', '.join(Format)}.")
    return Format(str(name).lower())
