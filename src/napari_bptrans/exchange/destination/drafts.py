"""A file or a folder of files that is written in hiding, and then takes its place."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from napari_bptrans import paths
from napari_bptrans.errors import ProjectError
from napari_bptrans.exchange.destination.guards import RESERVED_PREFIX, Guard
from napari_bptrans.exchange.destination.manifest import Entry, Manifest, digest, is_unchanged
from napari_bptrans.exchange.destination.swap import Swap
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.store import ProjectStore

STAGING_NAME = f"{RESERVED_PREFIX}-staging"


class FileDraft:
    """One file that the user named. Write to ``path``, then `commit`."""

    def __init__(self, guard: Guard, out: Path, staging: Path, overwrite: bool) -> None:
        self.path = staging / "draft"
        self._guard = guard
        self._out = out
        self._overwrite = overwrite

    def commit(self) -> None:
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())
        _check_file(self._guard, self._out, self._overwrite)  # Hours may have passed.
        self.path.replace(self._out)


class FolderDraft:
    """Files for a folder. Call `check`, write to each `file`, then `commit`.

    They replace the whole of the earlier export, or with ``only``, that one file of it.
    """

    def __init__(self, guard: Guard, swap: Swap, overwrite: bool, only: str) -> None:
        self._guard = guard
        self._swap = swap
        self._overwrite = overwrite
        self._earlier = Manifest.read(swap.folder.root)
        self._replaced = dict.fromkeys(n for n in self._earlier.written if not only or n == only)
        self._subjects: dict[str, str] = {}

    def check(self) -> Job[None]:
        """Refuse unless the earlier export may go, and is as it was written."""
        for done, name in enumerate(self._replaced):
            yield Progress("Checking the earlier export", done, len(self._replaced))
            path = self._swap.folder / name
            if not path.is_symlink() and not paths.exists(path):
                continue
            if not self._overwrite:
                raise _exists_already(f"An export in {self._swap.folder.root}")
            if not is_unchanged(path, self._earlier.written[name]):
                raise ProjectError(
                    f"{path} has been changed since it was exported, so it is not replaced. "
                    "Move it away, or choose another path."
                )
            self._guard.check_replaceable(path)

    def file(self, name: str, subject: str) -> Path:
        """Where to write a file. ``subject`` is the source or the frame that it is of."""
        self._check_free(name)
        self._guard.check_outside_projects(self._swap.folder / name)
        path = self._swap.new / name
        if paths.exists(path):
            raise ProjectError(f"Two sources would be exported as {name}. Rename one of them.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._subjects[name] = subject
        return path

    def commit(self, is_left_out: Callable[[str], bool]) -> Job[int]:
        """The earlier files of a subject that is left out stay. Returns how many those are."""
        incoming = {}
        for done, (name, subject) in enumerate(self._subjects.items()):
            yield Progress("Listing the files", done, len(self._subjects))
            incoming[name] = Entry(digest(self._swap.new / name), subject)
        yield from self.check()  # Hours may have passed.
        for name in incoming:
            self._check_free(name)
        outgoing, kept = [], 0
        for name in self._replaced:
            if name in incoming or not is_left_out(self._earlier.written[name].subject):
                outgoing.append(name)
            elif paths.exists(self._swap.folder / name):
                kept += 1
        self._swap.run(self._earlier, outgoing, incoming)
        return kept

    def _check_free(self, name: str) -> None:
        path = self._swap.folder / name
        if name not in self._replaced and (path.is_symlink() or paths.exists(path)):
            raise ProjectError(
                f"{path} exists already, and this folder's manifest does not list it: it is "
                "yours, or from version 0.1. Move it away, or choose another path."
            )


@contextmanager
def draft_file(project: ProjectStore, out: Path, *, overwrite: bool) -> Iterator[FileDraft]:
    out, guard = out.resolve(), Guard(project)
    _check_file(guard, out, overwrite)
    # The name follows from the file's, so that the next run finds what a killed one left.
    name = f"{STAGING_NAME}-{zlib.crc32(os.fsencode(out.name)):08x}"
    with _staging(out.with_name(name), out) as staging:
        draft = FileDraft(guard, out, staging, overwrite)
        draft.path.unlink(missing_ok=True)
        try:
            yield draft
        finally:
            draft.path.unlink(missing_ok=True)


@contextmanager
def draft_folder(
    project: ProjectStore, out: Path, *, overwrite: bool, only: str = ""
) -> Iterator[FolderDraft]:
    """Staging is inside the folder, which itself is never moved, remade or removed."""
    out, guard = out.resolve(), Guard(project)
    guard.check_outside_projects(out)
    if paths.exists(out) and not paths.is_dir(out):
        raise ProjectError(f"{out} is a file, and this export is a folder. Choose another path.")
    with _staging(out / STAGING_NAME, out) as staging:
        swap = Swap(out, staging)
        swap.roll_back()
        try:
            yield FolderDraft(guard, swap, overwrite, only)
        finally:
            swap.roll_back()


def _check_file(guard: Guard, out: Path, overwrite: bool) -> None:
    if out.name.casefold().startswith(RESERVED_PREFIX):
        raise ProjectError(f"{out} is reserved for an export's own use. Choose another path.")
    guard.check_outside_projects(out)
    if paths.exists(out):
        guard.check_replaceable(out)
        if not overwrite:
            raise _exists_already(str(out))


def _exists_already(what: str) -> ProjectError:
    return ProjectError(f"{what} exists already. Choose another path, or add --overwrite.")


@contextmanager
def _staging(folder: Path, out: Path) -> Iterator[Path]:
    """A hidden folder that one program holds at a time. A kill releases it."""
    if folder.is_symlink():
        raise ProjectError(f"{folder} is a link, which an export never follows. Remove it.")
    missing = [parent for parent in folder.parents if not paths.exists(parent)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / "lock", blocking=False, thread_local=False)
        lock.acquire()
        try:
            yield folder
        finally:
            lock.release()
            # Only empty folders go, so what a failed rollback still needs stays.
            with suppress(OSError):
                (folder / "manifest.json").unlink(missing_ok=True)
                (folder / "lock").unlink(missing_ok=True)
                for made in (folder, *missing):
                    made.rmdir()
    except filelock.Timeout as error:
        raise ProjectError(
            f"Another program is writing {out}. Wait for it, or choose another path."
        ) from error
    except OSError as error:
        raise ProjectError(
            f"Cannot write {out}: {error.strerror or error}. Check that its folder can be "
            "written and that the disk has room, and run the command again."
        ) from error
