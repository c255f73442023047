"""The `resize` option, and finding the media files that a table's cells refer to."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import storage


class Resize(NamedTuple):
    """The value of the `resize` option."""

    width: int
    height: int | None  # If None, `width` is the limit for the longer side.

    @classmethod
    def parse(cls, text: str | int | None) -> Resize | None:
        """Parse "WIDTHxHEIGHT" or "N". None stays None."""
        if text is None:
            return None
        if not (match := re.fullmatch(r"([1-9]\d{0,3})(?:x([1-9]\d{0,3}))?", str(text))):
            raise UsageError(
                f"--resize must be WIDTHxHEIGHT or the length of the longer side, each below 10000, not {text!r}."
            )
        return cls(int(match[1]), int(match[2]) if match[2] else None)

    def size(self, height: int, width: int) -> tuple[int, int]:
        """Return the (height, width) of an image after resizing."""
        if self.height:
            return self.height, self.width
        scale = min(1, self.width / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))


class ImageResolver:
    """Finds the media files that a table's cells refer to.

    Paths are relative to `folder` if it is given, and otherwise to the table, inside its archive if it is in one.
    """

    def __init__(self, table: InputFile, fetched: Fetched, folder: str | None) -> None:
        self._table, self._files = table, fetched[table.source]
        self._is_relative_to_table = folder is None
        table_folder = table.origin.removesuffix(storage.basename(table.origin))
        self._folder = storage.normalize(folder) if folder else table_folder

    @cached_property
    def _in_archive(self) -> bool:
        return self._is_relative_to_table and not storage.exists(self._table.origin)

    def read(self, path: str) -> bytes:
        """Read the file at a cell's path."""
        if storage.is_remote(path):
            raise DataError(f"{path} is a URL, and URLs in cells are not downloaded")
        if self._in_archive:
            member = posixpath.join(posixpath.dirname(self._table.name), _normalize_slashes(path))
            return self._files.read(posixpath.normpath(member))
        try:
            return storage.read(self._location(path))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "no such file"
            raise DataError(
                f"{self._location(path)}: {reason}; pass --image-dir if the files are in another folder"
            ) from None

    def find_existing(self, paths: Iterable[str]) -> set[str]:
        """Return the locations of the files that exist, except those inside the table's own archive."""
        locations = {self._location(path) for path in paths if not (self._in_archive or storage.is_remote(path))}
        return set(filter(storage.exists if storage.is_remote(self._folder) else os.path.isfile, locations))

    def _location(self, path: str) -> str:
        return storage.normalize(storage.join(storage.normalize(self._folder), _normalize_slashes(path)))


def _normalize_slashes(path: str) -> str:
    """Replace the backslashes of paths written on Windows."""
    return path.strip().replace("\\", "/")
