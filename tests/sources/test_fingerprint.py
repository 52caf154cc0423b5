import os
from pathlib import Path

import numpy as np
import pytest

from napari_bptrans.sources.fingerprint import fingerprint, stat_signature


def test_a_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"first")
    first, signature, before = fingerprint(path), stat_signature(path), path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", None)
        assert fingerprint(path) == first
    # A copy that keeps times, as rsync makes, has the same size and mtime.
    (tmp_path / "new").write_bytes(b"other")
    (tmp_path / "new").replace(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert stat_signature(path) != signature
    assert fingerprint(path) != first


@pytest.mark.parametrize("size", [0, 1000, 9_000_000])
def test_a_grown_file_is_known_by_its_start(tmp_path, size):
    content = np.random.default_rng(0).bytes(10_000_000)
    (tmp_path / "half").write_bytes(content[:size])
    (tmp_path / "whole").write_bytes(content)
    assert fingerprint(tmp_path / "whole", size=size) == fingerprint(tmp_path / "half")
    assert fingerprint(tmp_path / "whole") != fingerprint(tmp_path / "half")
