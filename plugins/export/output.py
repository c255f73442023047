"""The folder of an export: its files are staged, and put in place only once all are written."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from shardwright.registry import Error, UsageError
from shardwright.registry.plugin_api import join_truncated, storage

RECORD = "export.json"  # Lists the other files. It is deleted first and written last.
_STAGING = f".export{storage.INCOMPLETE}"


class Output:
    """A folder on a disk or in a bucket.

    A new local folder appears by one rename. Elsewhere the files move in one by one, and RECORD shows that all have.
    """

    def __init__(self, folder: storage.Location, force: bool) -> None:
        if not os.fspath(folder).strip():  # As from a variable that is not set.
            raise UsageError("The folder's name is empty. Name a folder or a bucket.")
        self.folder, self._force = storage.normalize(folder), force
        self._is_local = not storage.is_remote(self.folder)
        self.staging = storage.join(self.folder, _STAGING)

    @contextmanager
    def staged(self) -> Iterator[None]:
        """Claim the folder, and delete whatever is left in `staging` afterwards."""
        lock = storage.join(storage.tmp_dir(), "exports", hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16])
        with storage.locked(lock, f"exporting to {self.folder}"):
            self._check_free()
            if self._is_local and not os.path.lexists(self.folder):
                parent, name = os.path.split(self.folder)
                self.staging = os.path.join(parent, f".{name}{_STAGING}")
            storage.delete_folder(self.staging)  # Of an export that was killed.
            try:
                if self._is_local:
                    _make_folder(self.staging, self.folder)
                yield
            finally:
                with suppress(OSError):
                    storage.delete_folder(self.staging)

    def commit(self, files: Mapping[str, int], record: Mapping[str, Any]) -> None:
        """Put the staged files in place, in the order given. `files` has their sizes."""
        content = (json.dumps({**record, "files": files}, indent=1) + "\n").encode()
        if self.staging != storage.join(self.folder, _STAGING):
            storage.write(locate(self.staging, RECORD), content)
            os.rename(self.staging, self.folder)
            return
        self._check_free()
        earlier = self._earlier_files()
        for name in (RECORD, *reversed(earlier)):
            storage.delete(locate(self.folder, name))
        if self._is_local:
            self._delete_empty_folders(earlier)
        for name in files:
            if self._is_local:
                os.makedirs(os.path.dirname(locate(self.folder, name)), exist_ok=True)
            storage.move(locate(self.staging, name), locate(self.folder, name))
        storage.write(locate(self.folder, RECORD), content)

    def _check_free(self) -> None:
        if self._is_local and os.path.lexists(self.folder) and not os.path.isdir(self.folder):
            raise UsageError(f"{self.folder} is not a folder. Name a new or empty folder.")
        if not self._force and (found := [name for name in self._listing() if name != _STAGING]):
            raise UsageError(
                f"{self.folder} is not empty: it has {join_truncated(found, 3)}. Name another folder, or pass --force "
                "to replace an earlier export and any files of the same names."
            )

    def _listing(self) -> list[str]:
        try:
            return list(storage.listing(self.folder))
        except (NotADirectoryError, PermissionError) as error:
            raise Error(f"Cannot write {self.folder}: {error.strerror}. Name another folder.") from None

    def _earlier_files(self) -> list[str]:
        """Return the files of an earlier export. Anyone may have written its record, so none may lie outside."""
        try:
            record = json.loads(storage.read(locate(self.folder, RECORD)))
            names = list(record["files"].keys()) if record["written_by"] == "shardwright" else []
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return []
        return [name for name in names if self._is_inside(name)]

    def _is_inside(self, name: str) -> bool:
        if {"", ".", ".."} & set(name.split("/")) or set(name) & set("\\:\0"):
            return False
        if not self._is_local:
            return True
        parent = os.path.realpath(os.path.dirname(locate(self.folder, name)))
        return os.path.join(parent, "").startswith(os.path.join(os.path.realpath(self.folder), ""))

    def _delete_empty_folders(self, files: list[str]) -> None:
        """TFDS would take an empty folder for a version."""
        folders = {name.rsplit("/", up)[0] for name in files for up in range(1, name.count("/") + 1)}
        for name in sorted(folders, reverse=True):
            with suppress(OSError):
                os.rmdir(locate(self.folder, name))


def locate(folder: str, name: str) -> str:
    """Return the location of a file whose name has slashes."""
    return storage.join(folder, *name.split("/"))


def _make_folder(staging: str, folder: str) -> None:
    try:
        os.makedirs(staging)
    except OSError as error:
        raise Error(f"Cannot write {folder}: {error.strerror}. Name another folder.") from None
