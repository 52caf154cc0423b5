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
from napari_bptrans.sources.packets import Demuxer, Opener, packet_signature
from napari_bptrans.sources.stills import decoding
from napari_bptrans.sources.video_index import VideoIndex, video_index

_RECENT_PIXELS = 50_000_000  # 24 HD frames stay decoded, so that stepping back is quick.
_RECENT_FRAMES = 64  # The most that stay, however small they are.
_KEY_FRAMES_TRIED = 3  # A seek can overshoot, and a frame can need an earlier key frame too.
_FILE_START = -1  # In place of a key frame's row.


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
        self._number_of = {signature: number for _, number, _, signature in index.keys.tolist()}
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
        for start in range(key, max(key - _KEY_FRAMES_TRIED, _FILE_START - 1), -1):
            if index not in self._recent and self._seek(start):
                self._advance_to(index)
        if index not in self._recent and self._position <= index and self._seek(_FILE_START):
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
            capacity = _RECENT_PIXELS // (frame.width * frame.height)
            if len(self._recent) > np.clip(capacity, 2, _RECENT_FRAMES):
                self._recent.popitem(last=False)
            if position >= index:
                return
        self._position = len(self)

    def _seek(self, key: int) -> bool:
        """Start decoding at or before a row of the key frames, or at `_FILE_START`."""
        if self._video is None or key == _FILE_START:
            self.close()
            self._video = Demuxer(self.path, self._opener)
        video = self._video
        self._position, self._ahead = 0, iter(())
        if key == _FILE_START:
            self._ahead = self._frames(video, enumerate(video.packets()), 0)
            return True
        first, wanted, stamp, _ = self._index.keys[key].tolist()
        try:
            video.container.seek(stamp, stream=video.stream)
        except av.FFmpegError:
            return False
        packets = video.packets()
        for packet in packets:
            number = self._number_of.get(packet_signature(packet)) if packet.is_keyframe else None
            if number is not None and number > wanted:
                return False
            if number == wanted:
                numbered = enumerate(chain([packet], packets), wanted)
                self._position, self._ahead = first, self._frames(video, numbered, first)
                return True
        return False

    def _frames(
        self, video: Demuxer, numbered: Iterator[tuple[int, av.Packet]], first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        for count, frame in enumerate(video.decode(numbered)):
            if not len(self._index.tags):
                yield count, frame
            elif frame.pts is not None and 0 <= frame.pts < len(self._index_of):
                index = int(self._index_of[frame.pts])
                if index >= first:  # Earlier ones refer to a past that the seek has skipped.
                    yield index, frame

    def close(self) -> None:
        self._ahead, self._position = iter(()), len(self)
        self._recent.clear()
        if self._video is not None:
            self._video.close()
            self._video = None
