"""How a batch is labelled."""

from dataclasses import dataclass, field

from napari_bptrans.errors import SettingsError
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.sources.frame_rate import check_frame_rate


@dataclass(frozen=True, kw_only=True)
class BatchSettings:
    """What the Batch label panel and ``bptrans segment`` share.

    Attributes
    ----------
    every
        Label every n-th frame of a clip, and then every frame around what that finds.
    workers
        Above 0, start a local dask cluster of this many processes.
    scheduler
        The address of a dask scheduler to join instead.
    clips
        Take each folder of stills as a video of this many frames a second.
    """

    segmenter: SegmenterSettings = field(default_factory=SegmenterSettings)
    every: int = 1
    workers: int = 0
    scheduler: str = ""
    clips: float | None = None

    def __post_init__(self) -> None:
        check_frame_rate(self.clips)
        if self.every < 1 or self.workers < 0:
            raise SettingsError("--every must be 1 or more, and --workers 0 or more.")
        if self.workers and self.scheduler:
            raise SettingsError("Give --workers to start a cluster or --scheduler to join one.")
