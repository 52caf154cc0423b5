"""Writes DICOM files in the forms that endoscopy archives hold."""

import io

import numpy as np
import pydicom
from making import write_video
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

PATIENT = "Zzyzx^Quuxina"


def write_dicom(path, frames, form="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.VLEndoscopicImageStorage, uid.generate_uid()
    data.PatientName = data.PatientID = PATIENT
    data.Rows, data.Columns = frames[0].shape[:2]
    data.SamplesPerPixel, data.PlanarConfiguration, data.PixelRepresentation = 3, 0, 0
    data.BitsAllocated, data.BitsStored, data.HighBit = 8, 8, 7
    if len(frames) > 1:
        data.NumberOfFrames, data.FrameTime = len(frames), 40
    syntax, colours, data.PixelData = _FORMS[form](np.array(frames), path)
    data.file_meta.TransferSyntaxUID, data.PhotometricInterpretation = syntax, colours
    data["PixelData"].VR = "OB"
    data.save_as(path, enforce_file_format=True)
    return path


def _ybr(frames, _):
    pairs = convert_color_space(frames, "RGB", "YBR_FULL").reshape(-1, 2, 3)
    packed = np.column_stack([pairs[:, :, 0], pairs[:, 0, 1:]])
    return uid.ExplicitVRLittleEndian, "YBR_FULL_422", packed.tobytes()


def _jpeg(frames, _):
    files = [io.BytesIO() for _ in frames]
    for frame, file in zip(frames, files, strict=True):
        Image.fromarray(frame).save(file, "JPEG", quality=95, subsampling="4:2:2")
    return uid.JPEGBaseline8Bit, "YBR_FULL_422", encapsulate([file.getvalue() for file in files])


def _h264(frames, path):
    video = write_video(path.with_name("stream.mp4"), list(frames))
    stream = video.read_bytes()
    video.unlink()
    return uid.MPEG4HP41F, "YBR_PARTIAL_420", encapsulate([stream], 3, has_bot=False)


_FORMS = {
    "RGB": lambda frames, _: (uid.ExplicitVRLittleEndian, "RGB", frames.tobytes()),
    "YBR": _ybr,
    "JPEG": _jpeg,
    "H.264": _h264,
}
