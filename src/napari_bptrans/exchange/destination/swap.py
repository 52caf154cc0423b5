"""Puts a staged export in the place of the earlier one, and undoes that if it is interrupted.

The manifest is the journal. It lists the incoming files before any file moves, and the export
counts as finished only once a manifest without that list has replaced it.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from napari_bptrans import paths
from napari_bptrans.exchange.destination.guards import Confined
from napari_bptrans.exchange.destination.manifest import Entry, Manifest, is_unchanged
from napari_bptrans.sources.own_files import MANIFEST_NAME

UNFINISHED_NAME = "EXPORT-UNFINISHED.txt"
_UNFINISHED_TEXT = "This export was interrupted, and is not whole. Run the same command again.\n"


class Swap:
    """``new`` holds the staged files, and ``old`` the earlier ones until all the new are in."""

    def __init__(self, folder: Path, staging: Path) -> None:
        self._staging = staging
        self.folder = Confined(folder)
        self.new = Confined(staging / "new")
        self._old = Confined(staging / "old")

    def run(self, earlier: Manifest, outgoing: list[str], incoming: dict[str, Entry]) -> None:
        staying = earlier.written.copy()
        for name in outgoing:
            del staying[name]
        try:
            Manifest(earlier.written, incoming).write(self.folder.root, self._staging)
            notice = self.folder / UNFINISHED_NAME
            notice.unlink(missing_ok=True)
            notice.write_text(_UNFINISHED_TEXT, "ascii")
            # All go out before any comes in, so that the two exports are never mixed.
            for name in outgoing:
                if os.path.lexists(self.folder / name):
                    _move(self.folder / name, self._old / name)
            for name in incoming:
                _move(self.new / name, self.folder / name)
            self._remove_emptied_folders(outgoing)
            notice.unlink()
            Manifest(staying | incoming).write(self.folder.root, self._staging)
        except BaseException:
            self.roll_back()
            raise
        self._discard(self._old)

    def roll_back(self) -> None:
        """Bring back the last whole export. This too may be interrupted, and run again."""
        manifest = Manifest.read(self.folder.root)
        if manifest.incoming:
            for name, entry in manifest.incoming.items():
                has_moved = not os.path.lexists(self.new / name)
                if has_moved and is_unchanged(self.folder / name, entry):
                    _move(self.folder / name, self.new / name)
            for name in manifest.written:
                if paths.is_file(self._old / name) and not os.path.lexists(self.folder / name):
                    _move(self._old / name, self.folder / name)
            self._remove_emptied_folders(manifest.incoming)
            (self.folder / UNFINISHED_NAME).unlink(missing_ok=True)
            if manifest.written:
                Manifest(manifest.written).write(self.folder.root, self._staging)
            else:
                (self.folder.root / MANIFEST_NAME).unlink()
        self._discard(self._old)
        self._discard(self.new)

    def _remove_emptied_folders(self, names: Iterable[str]) -> None:
        """A folder is named after its source, and an old name must not outlast its files."""
        parents = {PurePosixPath(name).parent for name in names}
        folders = {str(each) for parent in parents for each in (parent, *parent.parents)} - {"."}
        for name in sorted(folders, key=len, reverse=True):
            folder = self.folder / name
            if not folder.is_symlink() and paths.is_dir(folder) and not any(folder.iterdir()):
                folder.rmdir()

    @staticmethod
    def _discard(staged: Confined) -> None:
        if paths.exists(staged.root):
            shutil.rmtree(staged.root)


def _move(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    file.replace(to)
