"""Which frames a video holds, and where decoding can start. Made once for a file, and kept."""

import itertools
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from napari_bptrans.atomic import staged
from napari_bptrans.errors import SourceError
from napari_bptrans.locations import cache_folder
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.fingerprint import fingerprint
from napari_bptrans.sources.packets import Demuxer, Opener, packet_signature
from napari_bptrans.sources.pixels import check_size

_PROBED_FRAMES = 8  # Decoded to check what the timestamps claim.
_MAX_REORDER = 32  # No codec moves a frame further than this from its packet.
_ASSUMED_RATE = 25  # Frames a second where a stream states none, as FFmpeg assumes.
_DURATION_SLACK = 3  # Frames by which muxers' stated durations differ from their packets'.


class VideoIndex(NamedTuple):
    """Arrays only, so that it is stored as it is.

    Attributes
    ----------
    tags
        For each frame, its packet's number. Empty where frames can only be counted from the start.
    seconds
        For each frame, its time.
    keys
        A row for each key frame: its index, its packet's number, time stamp and signature.
    picture
        The first frame's height and width as stored, and the quarter turns that set it upright.
    is_damaged
        One truth value: the file is cut short or corrupt.
    """

    tags: np.ndarray
    seconds: np.ndarray
    keys: np.ndarray
    picture: np.ndarray
    is_damaged: np.ndarray


class _PacketScan(NamedTuple):
    times: np.ndarray  # Of each packet, NaN where it has none.
    shown: np.ndarray  # Numbers of the packets that an edit list does not hide.
    keys: list[tuple[int, int, int]]
    corrupt: bool
    cut_short: bool


def video_index(path: Path, opener: Opener) -> Job[VideoIndex]:
    cached = cache_folder() / "video-index-2" / f"{fingerprint(path)}-{av.__version__}.safetensors"
    with suppress(OSError, SafetensorError):
        return VideoIndex(**load(cached.read_bytes()))
    index = yield from _build(path, opener)
    with suppress(OSError), staged(cached) as draft:  # Without a cache, it is only made again.
        draft.write_bytes(save(index._asdict()))
    return index


def _build(path: Path, opener: Opener) -> Job[VideoIndex]:
    with closing(Demuxer(path, opener)) as video:
        codec = video.stream.codec_context
        check_size(path, codec.height, codec.width, video.stream.frames)
        rate = float(video.stream.average_rate or video.stream.guessed_rate or _ASSUMED_RATE)
        reorders = bool(codec.has_b_frames)
        scan = yield from _scan_packets(path, video, rate)
    with closing(Demuxer(path, opener)) as video:
        frames = video.decode(enumerate(video.packets()))
        if (first := next(frames, None)) is None:
            raise SourceError(f"No frame of {path} can be decoded. Copy or export it again.")
        picture = np.array([first.height, first.width, round(first.rotation / 90)])
        decoded = (-1 if f.pts is None else f.pts for f in itertools.chain([first], frames))
        order = list(itertools.islice(decoded, _PROBED_FRAMES))
        claimed = _claimed_order(scan, reorders)
        if claimed is not None and claimed[:_PROBED_FRAMES].tolist() == order:
            tags = claimed
        else:
            for tag in decoded:
                order.append(tag)
                if len(order) % 25 == 0:
                    yield Progress(f"Counting frames of {path.name}", len(order), len(scan.times))
            tags = np.array(order, int)

    seconds = scan.times[tags] - scan.times[tags[0]]
    if not (np.diff(seconds, prepend=-1) > 0).all():
        seconds = np.arange(len(tags)) / rate
    is_damaged = np.array([scan.cut_short or scan.corrupt])
    index_of = {tag: index for index, tag in enumerate(tags.tolist())}
    if len(index_of) < len(tags) or -1 in index_of:
        tags, index_of = np.array([], int), {}
    keys = np.array([(index_of[key[0]], *key) for key in scan.keys if key[0] in index_of], int)
    keys = keys.reshape(-1, 4)
    _, which, counts = np.unique(keys[:, 3], return_inverse=True, return_counts=True)
    return VideoIndex(tags, seconds, keys[counts[which] == 1], picture, is_damaged)


def _scan_packets(path: Path, video: Demuxer, rate: float) -> Job[_PacketScan]:
    """Read every packet, and decode none."""
    stream, tick = video.stream, float(video.stream.time_base or 0)
    times, shown, keys = [], [], []
    corrupt, last = False, 0.0
    for number, packet in enumerate(video.packets()):
        times.append(np.nan if packet.pts is None else packet.pts * tick)
        stamp = packet.dts if packet.dts is not None else packet.pts
        last = max(last, ((packet.pts or stamp or 0) + (packet.duration or 0)) * tick)
        corrupt |= packet.is_corrupt
        if not packet.is_discard:
            shown.append(number)
        if packet.is_keyframe and stamp is not None:
            keys.append((number, stamp, packet_signature(packet)))
        if number % 500 == 499:
            check_size(path, 1, 1, number)
            yield Progress(f"Indexing {path.name}", number, max(stream.frames, 0))
    span = last - (stream.start_time or 0) * tick
    # AVI lists dropped frames that have no packet, so the time covered counts too.
    cut_short = max(len(times), round(span * rate)) < stream.frames - 1
    if stated := stream.metadata.get("DURATION"):  # Matroska counts no frames.
        with suppress(ValueError):
            hours, minutes, seconds = map(float, stated.split(":"))
            cut_short |= last < 3600 * hours + 60 * minutes + seconds - _DURATION_SLACK / rate
    return _PacketScan(np.array(times), np.array(shown, int), keys, corrupt, cut_short)


def _claimed_order(scan: _PacketScan, reorders: bool) -> np.ndarray | None:
    """Packet numbers in display order, if the timestamps can be believed."""
    times = scan.times[scan.shown]
    order = np.argsort(times, kind="stable")
    moved = np.abs(order - np.arange(len(order))).max(initial=0)
    distinct = (np.diff(times[order]) > 0).all()
    # A stream that reorders frames but shows no sign of it has timestamps in decoding order.
    if scan.corrupt or scan.cut_short or not distinct or moved > _MAX_REORDER:
        return None
    return None if reorders and not moved else scan.shown[order]
