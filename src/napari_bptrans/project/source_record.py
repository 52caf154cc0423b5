"""What a project knows of a source, and whether its file is still the one that was labelled."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.progress import finish
from napari_bptrans.sources import still_clip
from napari_bptrans.sources.fingerprint import fingerprint, stat_signature
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.opening import open_file


def frame_title(name: str, frame: int, *, is_still: bool) -> str:
    return name if is_still else f"{name}, frame {frame:,}"


def namesake_name(name: str, stem: str) -> str:
    """What a source is called if an earlier one has its name."""
    return stem + PurePosixPath(name).suffix


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceRecord:
    """A file of a project, a folder of stills that is one clip, or an array that had no file.

    Attributes
    ----------
    name
        Its path inside the input folder.
    stem
        Its name in exports, which no other source of the project shares.
    collection
        The input folder of a still; the stills of one collection browse as one stack.
    signature
        The file's `stat_signature` when it last had the fingerprint, which spares hashing it.
    damage
        Why the file seems to hold more frames than could be read.
    frame_rate
        Frames a second, if it is a folder of stills.
    is_namesake
        An earlier source has the same name.
    """

    id: int = 0
    path: Path | None
    name: str
    stem: str = ""
    collection: str
    is_still: bool
    frames: int
    height: int
    width: int
    size: int
    fingerprint: str
    signature: str = ""
    damage: str
    frame_rate: float | None = None
    is_namesake: bool = False

    @property
    def is_folder(self) -> bool:
        return self.frame_rate is not None

    @property
    def unique_name(self) -> str:
        return namesake_name(self.name, self.stem) if self.is_namesake else self.name

    def title(self, frame: int) -> str:
        return frame_title(self.unique_name, frame, is_still=self.is_still)

    def is_present(self) -> bool:
        """Whether there is a file, or a folder for a clip of stills, at its path."""
        if self.path is None:
            return False
        return paths.is_dir(self.path) if self.is_folder else paths.is_file(self.path)

    def is_content_of(self, path: Path) -> bool:
        if self.is_folder:
            if still_clip.clip_signature(still_clip.still_signatures(path)) == self.signature:
                return True
            stills = finish(still_clip.index_stills(path))
            return still_clip.clip_fingerprint(stills) == self.fingerprint
        return stat_signature(path) == self.signature or fingerprint(path) == self.fingerprint

    def missing(self) -> SourceError:
        return SourceError(
            f"{self.path} is missing. If it moved, open or segment it from its new place with "
            "this project, and its masks will follow."
        )

    def changed(self) -> SourceError:
        cause, kind = "", "file"
        if self.is_folder:
            cause, kind = " (a still was added, removed or changed)", "stills"
        return SourceError(
            f"{self.path} has changed since it was labelled{cause}, so its masks may no longer "
            f"fit. If files were only renamed, segment their folder again. Or else put the "
            f"original back, or take the new {kind} with: bptrans sources PROJECT "
            f'--relink "{self.unique_name}" "{self.path}"'
        )

    def check_unchanged(self) -> None:
        """Refuse a file that is not the one that the masks were made on."""
        if self.path and self.is_present() and not self.is_content_of(self.path):
            raise self.changed()

    def open(self) -> Frames:
        if self.path is None:
            raise SourceError(
                f"{self.name} came from a layer with no file. Add that layer to napari again."
            )
        if not self.is_present():
            raise self.missing()
        if self.frame_rate is not None:
            return still_clip.StillClip(self.path, self._still_names(self.path), self.frame_rate)
        self.check_unchanged()
        return open_file(self.path)

    def _still_names(self, folder: Path) -> list[str]:
        signatures = still_clip.still_signatures(folder)
        is_untouched = still_clip.clip_signature(signatures) == self.signature
        if is_untouched and len(signatures) == self.frames:  # So none is a TIFF stack.
            return still_clip.in_order(signatures)
        stills = finish(still_clip.index_stills(folder))
        if still_clip.clip_fingerprint(stills) != self.fingerprint:
            raise self.changed()
        return [still.name for still in stills]
