"""Video, with reads in any order that equal sequential decoding."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.packets import Demuxer, Opener, signature
from napari_bptrans.sources.stills import decoding
from napari_bptrans.sources.video_index import VideoIndex, video_index

_RECENT_PIXELS = 50_000_000  # 24 HD frames stay decoded, so that stepping back is quick.
_KEY_FRAMES_TRIED = 3


def open_video(path: Path, opener: Opener) -> Job["Video"]:
    with decoding(path):
        return Video(path, opener, (yield from video_index(path, opener)))


class Video(Frames):
    """Decodes forward from a key frame, and knows each frame by its tag (see `packets`)."""

    def __init__(self, path: Path, opener: Opener, index: VideoIndex) -> None:
        super().__init__(path)
        if index.is_damaged.item():
            self.damage = (
                f"{path} is cut short or damaged; {len(index.seconds):,} frames could be read. "
                "Copy or export it again to get the rest."
            )
        self._opener = opener
        self._index = index
        self._index_of = np.full(index.tags.max(initial=0) + 1, -1)
        self._index_of[index.tags] = np.arange(len(index.tags))
        self._number_of = dict(index.keys[:, [3, 1]].tolist())
        self._video: Demuxer | None = None
        self._ahead: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._position = len(self)  # The next frame that `_ahead` can give.
        self._recent: OrderedDict[int, av.VideoFrame] = OrderedDict()
        self._converter = VideoReformatter()

    def __len__(self) -> int:
        return len(self._index.seconds)

    def frame_shape(self) -> tuple[int, int]:
        height, width, turns = self._index.picture.tolist()
        return (width, height) if turns % 2 else (height, width)

    def seconds(self, index: int) -> float:
        return float(self._index.seconds[index])

    def _read(self, index: int) -> np.ndarray:
        key = int(np.searchsorted(self._index.keys[:, 0], index, "right")) - 1
        key_index = self._index.keys[key, 0] if key >= 0 else 0
        if index not in self._recent and key_index <= self._position <= index:
            self._advance_to(index)
        # A seek can overshoot, and a frame can need more than the key frame before it.
        for start in range(key, max(key - _KEY_FRAMES_TRIED, -2), -1):
            if index not in self._recent and self._seek(start):
                self._advance_to(index)
        if index not in self._recent and self._position <= index and self._seek(-1):
            self._advance_to(index)
        if index not in self._recent:
            raise SourceError(
                f"Frame {index} of {self.path} is damaged. Copy or export the video again."
            )
        # A capture card may change resolution midway; every frame gets the size of the first.
        height, width, turns = self._index.picture.tolist()
        rgb = self._converter.reformat(self._recent[index], width, height, "rgb24")
        return np.rot90(rgb.to_ndarray(), turns)

    def _advance_to(self, index: int) -> None:
        for position, frame in self._ahead:
            self._position = position + 1
            self._recent[position] = frame
            self._recent.move_to_end(position)
            if len(self._recent) > min(max(_RECENT_PIXELS // (frame.width * frame.height), 2), 64):
                self._recent.popitem(last=False)
            if position >= index:
                return
        self._position = len(self)

    def _seek(self, key: int) -> bool:
        """Start decoding at or before a row of the key frames; -1 is the start of the file."""
        if self._video is None or key < 0:
            self.close()
            self._video = Demuxer(self.path, self._opener)
        video = self._video
        self._position, self._ahead = 0, iter(())
        if key < 0:
            self._ahead = self._frames(video, enumerate(video.packets()), 0)
            return True
        first, wanted, stamp, _ = self._index.keys[key].tolist()
        try:
            video.container.seek(stamp, stream=video.stream)
        except av.FFmpegError:
            return False
        packets = video.packets()
        for packet in packets:
            number = self._number_of.get(signature(packet)) if packet.is_keyframe else None
            if number is not None and number > wanted:
                return False
            if number == wanted:
                self._position = first
                self._ahead = self._frames(
                    video, enumerate(chain([packet], packets), wanted), first
                )
                return True
        return False

    def _frames(
        self, video: Demuxer, numbered: Iterator[tuple[int, av.Packet]], first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        for count, frame in enumerate(video.decode(numbered)):
            if not len(self._index.tags):
                yield count, frame
            # Frames shown before the key frame refer to a past that a seek has skipped.
            elif (
                frame.pts is not None
                and 0 <= frame.pts < len(self._index_of)
                and self._index_of[frame.pts] >= first
            ):
                yield int(self._index_of[frame.pts]), frame

    def close(self) -> None:
        self._ahead, self._position = iter(()), len(self)
        self._recent.clear()
        if self._video is not None:
            self._video.close()
            self._video = None
