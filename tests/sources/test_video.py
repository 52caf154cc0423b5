import av
import numpy as np
import pytest
from making import write_video
from scipy import ndimage

from napari_bptrans import BPTransError, open_frames
from napari_bptrans.sources import video_index

COUNT = 150  # More than the reader keeps decoded.
H264 = {"g": "20", "bf": "3", "b_strategy": "0", "sc_threshold": "0"}
MPEG = {"g": "15", "bf": "2"}
UNEVEN = np.cumsum(np.random.default_rng(0).choice([20, 40, 130], COUNT)).tolist()
CASES = {
    "b-frames.mp4": ("libx264", H264, None),
    "b-frames.mov": ("libx264", H264, None),
    "open-gop.mkv": ("libx264", H264 | {"x264-params": "open-gop=1"}, None),
    "intra-refresh.ts": ("libx264", {"g": "20", "x264-params": "intra-refresh=1"}, None),
    "variable-rate.mp4": ("libx264", H264, UNEVEN),
    "variable-rate.mkv": ("libx264", H264, UNEVEN),
    "late-start.mp4": ("libx264", H264, [7000 + 40 * i for i in range(COUNT)]),
    "late-start.ts": ("libx264", H264, [7000 + 40 * i for i in range(COUNT)]),
    "edit-list.mp4": ("libx264", H264, [40 * i - 280 for i in range(COUNT)]),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=20:log-level=none"}, None),
    "h264.avi": ("libx264", H264, None),
    "mpeg4.avi": ("mpeg4", MPEG, None),
    "mpeg2.mpg": ("mpeg2video", MPEG, None),
    "mpeg2.ts": ("mpeg2video", MPEG, None),
    "wmv2.wmv": ("wmv2", {"g": "15"}, None),
    "vp9.webm": ("libvpx-vp9", {"g": "20", "cpu-used": "8"}, None),
}


def moving_frames(count=COUNT):
    field = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(64, 600, 3)), (2, 2, 0))
    scene = (128 + 400 * field).clip(0, 255).astype(np.uint8)
    return [np.ascontiguousarray(scene[:, 3 * i : 3 * i + 96]) for i in range(count)]


def decoded(path):
    frames = []
    with av.open(str(path)) as video:
        for packet in video.demux(video=0):
            try:
                frames += [frame.to_ndarray(format="rgb24") for frame in packet.decode()]
            except av.InvalidDataError:
                continue
    return frames


def assert_any_order(path):
    expected = decoded(path)
    with open_frames(path) as frames:
        assert len(frames) == len(expected)
        assert not frames.damage
        for index in np.random.default_rng(2).permutation(len(expected)):
            assert np.array_equal(frames[index], expected[index]), index
        assert all(np.array_equal(*pair) for pair in zip(frames, expected, strict=True))


@pytest.fixture(autouse=True)
def little_cache(monkeypatch):
    monkeypatch.setattr("napari_bptrans.sources.video._RECENT_PIXELS", 1)


@pytest.mark.parametrize("name", CASES)
def test_shuffled_reads_equal_sequential_decoding(tmp_path, name):
    codec, options, times = CASES[name]
    assert_any_order(write_video(tmp_path / name, moving_frames(), codec, options, times=times))


def test_a_recording_that_starts_between_key_frames(tmp_path):
    whole = write_video(tmp_path / "whole.ts", moving_frames(), options=H264).read_bytes()
    (path := tmp_path / "late.ts").write_bytes(whole[len(whole) // 188 // 5 * 188 :])
    assert_any_order(path)


def test_joined_recordings_whose_timestamps_start_again(tmp_path):
    frames = moving_frames()
    parts = [
        write_video(tmp_path / "part.ts", frames[i::2], options=H264).read_bytes() for i in (0, 1)
    ]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    expected = decoded(path)
    with open_frames(path) as opened:
        assert len(opened) == COUNT
        for index in np.random.default_rng(2).permutation(COUNT):
            assert np.array_equal(opened[index], expected[index])


def test_times_follow_a_variable_rate(tmp_path):
    with open_frames(write_video(tmp_path / "a.mkv", moving_frames(), times=UNEVEN)) as frames:
        assert frames.seconds(100) == pytest.approx((UNEVEN[100] - UNEVEN[0]) / 1000)


def test_the_index_is_kept(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mkv", moving_frames(9))
    open_frames(path).close()
    monkeypatch.delattr(video_index, "_build")
    assert len(open_frames(path)) == 9


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotation_tag_is_obeyed(tmp_path, degrees):
    upright = moving_frames(1)[0]
    stored = np.ascontiguousarray(np.rot90(upright, -degrees // 90))
    path = write_video(
        tmp_path / "a.mp4",
        [stored] * 40,
        options=H264,
        prepare=lambda s: s.set_display_rotation(degrees),
    )
    with open_frames(path) as frames:
        assert frames.frame_shape() == upright.shape[:2]
        assert np.abs(frames[33].astype(int) - upright).mean() < 20


@pytest.mark.parametrize("matrix", ["bt470bg", "bt709"])
@pytest.mark.parametrize(
    ("levels", "bits", "interlaced"),
    [("tv", 8, False), ("pc", 8, False), ("tv", 10, False), ("tv", 8, True)],
)
def test_colours_are_right(tmp_path, matrix, levels, bits, interlaced):
    red, green, blue = colour = np.array([200, 70, 40]) / 255
    kr, kb = (0.2126, 0.0722) if matrix == "bt709" else (0.299, 0.114)
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    chroma = np.array([(blue - luma) / (1 - kb), (red - luma) / (1 - kr)]) / 2
    values = (
        [16 + 219 * luma, *128 + 224 * chroma]
        if levels == "tv"
        else [255 * luma, *128 + 255 * chroma]
    )
    layout = "yuv420p" if bits == 8 else "yuv420p10le"
    settings = f"colormatrix={matrix}:range={levels}:fullrange={'on' if levels == 'pc' else 'off'}"
    with av.open(str(path := tmp_path / "a.mp4"), "w") as video:
        stream = video.add_stream("libx264", 25, {"x264-params": settings + ":tff=1" * interlaced})
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = (
            720,
            576,
            layout,
        )
        for _ in range(4):
            frame = av.VideoFrame(720, 576, layout)
            for plane, value in zip(frame.planes, values, strict=True):
                kind = np.dtype("u1" if bits == 8 else "<u2")
                plane.update(
                    np.full(
                        plane.buffer_size // kind.itemsize, round(value * 2 ** (bits - 8)), kind
                    )
                )
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    with av.open(str(path)) as video:
        assert next(video.decode(video=0)).interlaced_frame == interlaced
    with open_frames(path) as frames:
        assert len(frames) == 4
        assert np.abs(frames[3] - colour * 255).max() <= 3.5


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_truncated_video_gives_its_good_frames_and_says_so(tmp_path, name):
    muxer = {"container_options": {"movflags": "faststart"}} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, moving_frames(), options=H264, **muxer)
    expected = decoded(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with open_frames(path) as frames:
        assert name in frames.damage
        assert 30 < len(list(frames)) < COUNT
        assert np.array_equal(frames[25], expected[25])
    with open_frames(path.rename(path.with_stem("renamed"))) as frames:
        assert "renamed" in frames.damage


def test_a_damaged_frame_keeps_its_number_so_that_later_ones_keep_theirs(tmp_path):
    path = write_video(tmp_path / "a.mp4", moving_frames(), options={"g": "10", "bf": "0"})
    expected = decoded(path)
    with av.open(str(path)) as video:
        start = list(video.demux(video=0))[59].pos
    content = bytearray(path.read_bytes())
    content[start : start + 8] = b"\xff" * 8
    path.write_bytes(content)
    with open_frames(path) as frames:
        with pytest.raises(BPTransError, match=r"Frame 59 of .*a\.mp4 is damaged"):
            frames[59]
        assert all(np.array_equal(frames[i], expected[i]) for i in (58, 60, 149))


@pytest.mark.parametrize("content", [b"", b"notes" * 99, b"ffconcat version 1.0\nfile real.mp4\n"])
def test_what_is_no_video_is_named(tmp_path, content, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "real.mp4", moving_frames(3))
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(BPTransError, match=r"bad\.mp4"):
        open_frames(tmp_path / "bad.mp4")


def test_too_many_frames_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_bptrans.sources.pixels.MAX_FRAMES", 10)
    with pytest.raises(BPTransError, match="limit"):
        open_frames(write_video(tmp_path / "a.mp4", moving_frames(11)))


def test_a_title_in_a_legacy_encoding_is_no_obstacle(tmp_path):
    def name(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "Muller"

    path = write_video(tmp_path / "a.mkv", [np.zeros((32, 32, 3), np.uint8)] * 3, prepare=name)
    path.write_bytes(path.read_bytes().replace(b"Muller", "Müller".encode("cp1252")))
    with open_frames(path) as frames:
        assert (len(frames), frames.damage) == (3, "")
