"""Paths in examples. A generator may reuse one file, so a fresh file's content is kept with its path."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

_CLOCK_MARGIN = 2  # Seconds. Some file systems keep coarse times.
if TYPE_CHECKING:
    _ConcretePath = Path
else:
    _ConcretePath = type(Path())  # Before Python 3.12, Path itself cannot be subclassed.


class FileSnapshots:
    """Saves the files that one generator has written. Older files are left to be read when they are encoded."""

    def __init__(self) -> None:
        self._started = time.time() - _CLOCK_MARGIN
        self._has_saved = False

    def save(self, value: os.PathLike[str]) -> tuple[Path, int]:
        """Return a path that will read as `value` does now, and the file's size."""
        path = Path(value).absolute()  # A worker may read it from another folder.
        if not os.path.isfile(path):
            return path, 0
        status = path.stat()
        if max(status.st_mtime, status.st_ctime, path.lstat().st_ctime) < self._started:
            return path, status.st_size
        self._has_saved = True
        saved = _SavedFile(path)
        saved.original = str(path), path.read_bytes()
        return saved, status.st_size

    def restore(self, value: Any) -> Any:
        """Replace each saved path in a value whose file has changed since with the path of a copy."""
        if not self._has_saved:
            return value
        if isinstance(value, _SavedFile) and value.original:
            return _restore(*value.original)
        if type(value) in (list, tuple):
            return type(value)(map(self.restore, value))
        return {key: self.restore(item) for key, item in value.items()} if type(value) is dict else value


class _SavedFile(_ConcretePath):
    """A path whose pickle holds the file's content."""

    original: tuple[str, bytes] | None = None  # The path that was yielded, and its content then.

    def __reduce__(self) -> Any:
        return (_restore, self.original) if self.original else (Path, (str(self),))


def _restore(path: str, content: bytes) -> Path:
    is_intact = False
    with suppress(OSError):
        is_intact = Path(path).read_bytes() == content
    if is_intact:
        saved = _SavedFile(path)
    else:
        folder = tempfile.mkdtemp(prefix="shardwright-")
        saved = _SavedFile(folder, os.path.basename(path))
        weakref.finalize(saved, shutil.rmtree, folder, ignore_errors=True)
        saved.write_bytes(content)
    saved.original = path, content
    return saved
