"""Gives a polyp one label through its lesion."""

from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore


def link_labels(project: ProjectStore, source: SourceRecord) -> Job[None]:
    yield Progress(f"Following the lesions of {source.name}")
