"""Finds the frame that an image of a COCO file stands for."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.formats.coco_file import CocoFile, CocoImage
from napari_bptrans.exchange.formats.coco_writer import FILE_NAME
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.files import Input, find_inputs, folder_title
from napari_bptrans.sources.fingerprint import fingerprint

_CVAT_FRAME = re.compile(r"frame_(\d+)(\.[a-z]+)?", re.IGNORECASE)  # Counted from 0.

type Location = tuple[Input | SourceRecord, int]


class CocoLocator:
    """Looks in ``images``, a folder or a video, or else beside the file in the usual layouts."""

    def __init__(self, project: ProjectStore, coco: CocoFile, images: Path | None) -> None:
        self._project = project
        self._coco = coco
        self._images = images
        self._here = coco.path.resolve().parent
        self._video: Input | None = None
        self._roots: list[Path] = []
        if images is None:
            above = self._here.parent / "images"
            subset = coco.path.stem.removeprefix("instances_")
            self._roots = [self._here / "images", self._here, above / subset, above]
        elif paths.is_dir(images):
            self._roots = [images / "images", images]
        else:
            (self._video,) = find_inputs(images)
            self._check_one_video()

    def locate(self, image: CocoImage) -> Location:
        if image.source_fingerprint:
            return self._locate_own(image)
        if self._video:
            name = PurePosixPath(image.file_name).name
            if name == self._video.name:
                return self._video, 0
            if match := _CVAT_FRAME.fullmatch(name):
                return self._video, int(match[1])
            raise SourceError(
                f"{self._coco.path} lists {image.file_name}, which names no frame of "
                f"{self._video.path} as frame_000003 would. Give the folder of the images with "
                "--images."
            )
        if found := next(self._named(image.file_name), None):
            return found, 0
        raise self._not_found(image.file_name)

    def _check_one_video(self) -> None:
        foreign = [image for image in self._coco.images if not image.source_fingerprint]
        folders = {PurePosixPath(image.file_name).parent for image in foreign}
        if len(folders) > 1:
            raise SourceError(
                f"{self._coco.path} lists frames of {len(folders)} folders, and {self._images} is "
                "one video. Export each video's task on its own, or give --images a folder."
            )

    def _locate_own(self, image: CocoImage) -> Location:
        """Our own exports name their source by content, so no other file takes its masks."""
        if twins := self._project.sources.with_fingerprint(image.source_fingerprint):
            return min(twins, key=lambda twin: twin.unique_name != image.source), image.frame
        namesakes = [self._video] if self._video else list(self._named(image.source))
        for found in namesakes:
            if fingerprint(found.path) == image.source_fingerprint:
                return found, image.frame
        for found in self._named(image.file_name):
            if fingerprint(found.path) == image.source_fingerprint:
                return found, image.frame
            if self._is_exported_frame(image, found.path):
                return found, 0
            namesakes.append(found)
        if "still" in image.fields and (still := self._find_still(image)):
            return still, 0
        if renamed := self._by_fingerprint.get(image.source_fingerprint):
            return renamed, image.frame
        if namesakes:
            raise SourceError(
                f"{namesakes[0].path} is not the file on which {self._coco.path} labelled "
                f"{image.source}: its fingerprint differs. Give the original with --images."
            )
        raise self._not_found(image.source)

    def _find_still(self, image: CocoImage) -> Input | None:
        """The file that a frame of a clip of stills was, under its own name or another."""
        content, name = str(image.fields.get("file_fingerprint")), str(image.fields["still"])
        for found in (*self._named(f"{image.source}/{name}"), *self._named(name)):
            if fingerprint(found.path) == content:
                return found
        return self._by_fingerprint.get(content)

    def _is_exported_frame(self, image: CocoImage, path: Path) -> bool:
        if self._coco.own_format > 1 or "file_fingerprint" in image.fields:
            return fingerprint(path) == image.fields.get("file_fingerprint")
        # Version 0.1 recorded nothing of the frames that it wrote, so only their place tells.
        is_beside = path.resolve() == self._here / "images" / image.file_name
        return path.suffix == ".png" and (
            image.file_name != image.source or (is_beside and self._coco.path.name == FILE_NAME)
        )

    @functools.cached_property
    def _by_fingerprint(self) -> dict[str, Input]:
        """Only a folder that the user named is searched through."""
        found: dict[str, Input] = {}
        if self._images is None:
            return found
        with suppress(SourceError):  # What cannot be listed or read is reported as not found.
            for file in find_inputs(self._images):
                with suppress(SourceError):
                    found.setdefault(fingerprint(file.path), file)
        return found

    def _named(self, name: str) -> Iterator[Input]:
        # A name from a file must not lead reads, or later exports, out of their folder.
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            name = PureWindowsPath(name).name
        if name and "\0" not in name:
            for root in self._roots:
                if paths.is_file(root / name):
                    yield Input(root / name, name, folder_title(root))

    def _not_found(self, name: str) -> SourceError:
        return SourceError(
            f"{self._coco.path} lists {name}, which was not found. "
            "Give the folder of the images, or the video, with --images."
        )
