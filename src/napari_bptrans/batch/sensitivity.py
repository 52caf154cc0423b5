"""The job behind the sensitivity slider."""

from collections.abc import Sequence

from napari_bptrans.batch.deciding import Decided, decide_sources
from napari_bptrans.batch.linking import link_labels
from napari_bptrans.inference.settings import OperatingPoint, SegmenterSettings
from napari_bptrans.model.catalogue import find_model
from napari_bptrans.progress import Job
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore


def apply_sensitivity(
    project: ProjectStore, sources: Sequence[SourceRecord], settings: SegmenterSettings
) -> Job[Decided]:
    """Decide again wherever the settings' model has left evidence. Other frames stay as they are.

    It runs no network and opens no source, so the sources' files need not be at hand.
    """
    model = yield from find_model(settings.model)
    point = OperatingPoint(model.identity, model.config.threshold, settings.sensitivity)
    decided = yield from decide_sources(project, ((s, range(s.frames)) for s in sources), point)
    for source in sources:
        if not source.is_still:
            yield from link_labels(project, source)
    return decided
