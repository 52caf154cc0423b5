import numpy as np
import pydicom
import pytest
from dicom_files import write_dicom
from making import synthetic

from napari_bptrans import BPTransError, open_frames
from napari_bptrans.sources.files import find_inputs


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("form", ["RGB", "YBR", "JPEG", "H.264"])
def test_colours_are_converted_exactly_once(tmp_path, form, count):
    expected = [synthetic(index)[0] for index in (20, 30, 52)[:count]]
    with open_frames(write_dicom(tmp_path / "IM0001", expected, form)) as frames:
        assert len(frames) == count
        for index in reversed(range(count)):
            assert np.abs(frames[index].astype(int) - expected[index]).mean() < 3
        assert count == 1 or frames.seconds(2) == pytest.approx(0.08)


def test_files_are_found_without_a_suffix_and_reports_are_passed_over(tmp_path):
    for name in ("1.2.840.5", "a.dcm", "report"):
        write_dicom(tmp_path / name, [synthetic(20)[0]])
    report = pydicom.dcmread(tmp_path / "report")
    del report.Rows, report.PixelData
    report.SOPClassUID = pydicom.uid.BasicTextSRStorage
    report.save_as(tmp_path / "report", enforce_file_format=True)
    assert [item.name for item in find_inputs(tmp_path)] == ["1.2.840.5", "a.dcm"]


def test_a_truncated_file_is_named(tmp_path):
    path = write_dicom(tmp_path / "cut.dcm", [synthetic(20)[0]] * 2)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(BPTransError, match=r"cut\.dcm"):
        open_frames(path)[1]
