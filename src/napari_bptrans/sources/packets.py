"""A video's packets and frames, known by their order in the file and not by timestamps.

Timestamps can be missing, repeated or wrong. So each packet is numbered as it is read, and that
number rides through the decoder in place of the timestamp: a frame's *tag*.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

import av

from napari_bptrans.errors import SourceError

Opener = Callable[[], IO[bytes]]


class Demuxer:
    """The first video stream of a file."""

    def __init__(self, name: object, opener: Opener) -> None:
        self._file = opener()
        try:
            # A playlist named like a video must not make FFmpeg open other files or hosts.
            self.container: Any = av.open(
                self._file, container_options={"protocol_whitelist": "none"}
            )
            if not self.container.streams.video:
                raise SourceError(f"{name} holds no video stream. Choose another file.")
        except Exception:
            self._file.close()
            raise
        self.stream = self.container.streams.video[0]
        self.stream.codec_context.thread_type = "AUTO"

    def packets(self) -> Iterator[av.Packet]:
        """From the current position to the end, or to where the file breaks off."""
        with suppress(av.InvalidDataError):
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)

    def decode(self, numbered: Iterable[tuple[int, av.Packet]]) -> Iterator[av.VideoFrame]:
        """Frames with their tags as ``pts``. A damaged packet costs only its own frame."""
        for number, packet in numbered:
            packet.pts = packet.dts = number
            with suppress(av.FFmpegError):
                yield from self.stream.codec_context.decode(packet)
        with suppress(av.FFmpegError):
            yield from self.stream.codec_context.decode(None)  # Flushes the frames held back.

    def close(self) -> None:
        self.container.close()
        self._file.close()


def packet_signature(packet: av.Packet) -> int:
    """Recognises a packet again after a seek: its position and checksum, in one int64."""
    return ((packet.pos or 0) % 2**31 << 32) | zlib.crc32(packet)
