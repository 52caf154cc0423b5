"""What the benchmarks run on, and how they measure a command."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from napari_bptrans.inference.onnx_runtime import usable_cores
from napari_bptrans.sources.dataset import Pair, find_pairs

CLIP_FRAMES = 150


def data(part: str) -> Path:
    if "BPTRANS_TEST_DATA" not in os.environ:
        sys.exit("Set BPTRANS_TEST_DATA to the folder of real frames; see docs/contributing.md.")
    return Path(os.environ["BPTRANS_TEST_DATA"], "data", part)


def hardware() -> str:
    return f"{platform.machine()}, {usable_cores()} cores"


def on_screen(image: np.ndarray, pan: int = 0) -> np.ndarray:
    """An endoscope's picture as a 1080p processor shows it: enlarged, beside a dark margin."""
    screen = np.full((1080, 1920, 3), 16, np.uint8)
    view = np.asarray(Image.fromarray(image).resize((1380, 1080), Image.Resampling.BICUBIC))
    screen[:, 540:1890] = view[:, pan : pan + 1350]
    return screen


def hd_frames(count: int) -> list[np.ndarray]:
    """Frames of PolypGen centre 6's clips, of which about three in four hold a polyp."""
    pairs = find_pairs(data("test/polypgen-c6-video"))
    return [on_screen(pair.read()[0]) for pair in pairs[:: len(pairs) // count][:count]]


def hd_video(path: Path, count: int) -> Path:
    """H.264 at 8 Mbit/s: six seconds of panning over those frames, repeated without re-encoding."""
    import av  # A bare GPU machine has none.

    short = path.with_name("six-seconds.mp4")
    if not short.exists():
        pairs = find_pairs(data("test/polypgen-c6-video"))
        with av.open(str(short), "w") as video:
            stream = video.add_stream("libx264", 25, {"preset": "veryfast", "g": "50"})
            (
                stream.codec_context.width,
                stream.codec_context.height,
                stream.codec_context.bit_rate,
            ) = 1920, 1080, 8_000_000
            for index in range(CLIP_FRAMES):
                frame = on_screen(pairs[index // 5 * 14].read()[0], index % 5 * 6)
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            video.mux(stream.encode())
    with av.open(str(path), "w") as video:
        for turn in range(count // CLIP_FRAMES):
            with av.open(str(short)) as source:
                original = source.streams.video[0]
                if not turn:
                    stream = video.add_stream_from_template(original)
                for packet in source.demux(original):
                    if packet.size:
                        packet.pts += turn * original.duration
                        packet.dts += turn * original.duration
                        packet.stream = stream
                        video.mux(packet)
    return path


def copy_pairs(pairs: Iterable[Pair], folder: Path) -> None:
    for pair in pairs:
        for kind, file in (("images", pair.image), ("masks", pair.mask)):
            (folder / kind / pair.group).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / kind / pair.group)


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


# A child's own peak. The figure that wait4 gives would start at its parent's.
_REPORT_PEAK = """
import atexit, re, runpy, sys
def report(path=sys.argv.pop(1)):
    open(path, "w").write(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
atexit.register(report)
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


def measure(module: str, *arguments: object) -> Cost:
    """Wall time and peak memory of ``python -m module``, start-up included. Linux only."""
    with tempfile.NamedTemporaryFile("r") as peak:
        command = [sys.executable, "-c", _REPORT_PEAK, peak.name, module, *map(str, arguments)]
        folders = [str(Path(__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
        start = time.perf_counter()
        run = subprocess.run(command, capture_output=True, text=True, env=environment)
        seconds = time.perf_counter() - start
        if run.returncode:
            sys.exit(run.stderr)
        return Cost(seconds, int(peak.read()) / 1024, run.stdout)


def bptrans(*arguments: object) -> Cost:
    return measure("napari_bptrans", *arguments)
