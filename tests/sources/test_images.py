import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from making import noise, synthetic, write_image, write_video
from PIL import Image, ImageOps

from napari_bptrans import BPTransError, open_frames
from napari_bptrans.sources.files import find_inputs

SCENE = synthetic(20)[0]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = write_image(tmp_path / f"a{suffix}", SCENE, exif=exif)
    expected = np.asarray(
        ImageOps.exif_transpose(Image.open(write_image(tmp_path / "b.png", SCENE, exif=exif)))
    )
    with open_frames(path) as frames:
        assert frames.frame_shape() == expected.shape[:2]
        assert np.abs(frames[0].astype(int) - expected).mean() < 4


SAVERS = {
    "16-bit.tif": lambda p: tifffile.imwrite(p, SCENE * np.uint16(257)),
    "12-bit.tif": lambda p: tifffile.imwrite(p, SCENE * np.uint16(16)),
    "10-bit.png": lambda p: p.write_bytes(imagecodecs.png_encode(SCENE * np.uint16(4))),
    "unit-float.tif": lambda p: tifffile.imwrite(p, SCENE / np.float32(255), photometric="rgb"),
    "float.tif": lambda p: tifffile.imwrite(p, SCENE.astype("f4"), photometric="rgb"),
    "planar.tif": lambda p: tifffile.imwrite(p, SCENE.transpose(2, 0, 1), photometric="rgb"),
    "lzw.tiff": lambda p: tifffile.imwrite(p, SCENE, compression="lzw"),
    "jpeg.tif": lambda p: tifffile.imwrite(p, SCENE, compression="jpeg"),
    "tagged-grey.tif": lambda p: tifffile.imwrite(
        p, SCENE, photometric="minisblack", planarconfig="contig"
    ),
    "rgba.png": lambda p: Image.fromarray(SCENE).convert("RGBA").save(p),
    "palette.png": lambda p: Image.fromarray(SCENE).quantize().save(p),
    "cmyk.jpeg": lambda p: Image.fromarray(SCENE).convert("CMYK").save(p),
    "cmyk.tif": lambda p: Image.fromarray(SCENE).convert("CMYK").save(p),
    **{f"a.{kind}": lambda p: write_image(p, SCENE) for kind in ("JPG", "bmp", "webp")},
}


@pytest.mark.parametrize("name", SAVERS)
def test_one_scene_however_it_was_saved(tmp_path, name):
    SAVERS[name](tmp_path / name)
    with open_frames(tmp_path / name) as frames:
        (frame,) = frames
    assert frame.dtype == np.uint8
    assert np.abs(frame.astype(int) - SCENE).mean() < 4


@pytest.mark.parametrize("layout", ["pages", "imagej", "appended"])
def test_tiff_stacks(tmp_path, layout):
    stack = np.array([noise(seed) for seed in range(5)])
    path = tmp_path / "stack.tif"
    if layout == "imagej":
        tifffile.imwrite(path, stack.transpose(0, 3, 1, 2), imagej=True, metadata={"axes": "TCYX"})
    for part in {"pages": [stack], "appended": stack}.get(layout, []):
        tifffile.imwrite(path, part, append=True)
    with open_frames(path) as frames:
        assert np.array_equal(list(frames), stack)
        assert np.array_equal(frames[-2], stack[3])


def test_a_folder_is_in_natural_order_without_litter(tmp_path):
    names = ["frame2.png", "frame10.png", "sub [ü 息肉]/frame1.png"]
    for seed, name in enumerate(names):
        write_image(tmp_path / name, noise(seed, (20 + seed, 30)))
    for litter in ("Thumbs.db", ".DS_Store", "._1.jpg", "notes.txt", "README"):
        (tmp_path / litter).write_bytes(b"\0\5\26\7")
    (tmp_path / "loop").symlink_to(tmp_path)
    write_video(tmp_path / "z.mp4", [noise(0)] * 3)
    assert [item.name for item in find_inputs(tmp_path)] == [*names, "z.mp4"]
    with open_frames(tmp_path) as frames:
        assert [len(frame) for frame in frames] == [20, 21, 22, 40, 40, 40]


def test_unreadable_inputs_are_named(tmp_path):
    with pytest.raises(BPTransError, match="holds no videos"):
        open_frames(tmp_path)
    with pytest.raises(BPTransError, match=r"gone\.png does not exist"):
        open_frames(tmp_path / "gone.png")
    for name in ("cut.jpg", "cut.png", "cut.tif"):
        path = write_image(tmp_path / name, SCENE)
        path.write_bytes(path.read_bytes()[:2000])
        with pytest.raises(BPTransError, match=name):
            open_frames(path)[0]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
@pytest.mark.parametrize("name", ["huge.png", "huge.tif"])
def test_a_huge_image_is_refused_within_caps_on_memory_and_time(tmp_path, name):
    path = tmp_path / name
    if name == "huge.png":
        content = bytearray(write_image(path, noise(0)).read_bytes())
        content[16:24] = struct.pack(">II", 60_000, 60_000)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        path.write_bytes(content)
    else:
        tifffile.imwrite(path, shape=(60_000, 60_000), dtype="u1")  # A sparse file.
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))\n"
        "from napari_bptrans import open_frames; open_frames(sys.argv[1])[0]"
    )
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, timeout=30)
    assert b"SourceError" in run.stderr
    assert b"limit of 80,000,000 pixels" in run.stderr
