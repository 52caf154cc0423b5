"""Files and folders that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_bptrans import paths


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes ``path`` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        draft = Path(scratch) / path.name
        yield draft
        if paths.is_file(draft):
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        if paths.is_dir(path):
            path.rmdir()  # Only an empty folder gives way, and Windows will not rename onto it.
        draft.replace(path)
