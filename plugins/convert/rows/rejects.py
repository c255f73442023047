"""Bad rows: separate them from the good ones, then fail or list them in a file next to the shards."""

from __future__ import annotations

import dataclasses
import json
import logging
import shutil
import tempfile
from collections.abc import Iterable
from types import TracebackType

from shardwright.plugins.convert.rows.block import BadRow, RowBlock
from shardwright.registry import DataError
from shardwright.registry.plugin_api import np, storage

log = logging.getLogger("shardwright")
BAD_ROW = "bad row"  # The reason under which the manifest counts them.


def drop_bad_rows(rows: RowBlock) -> RowBlock:
    """Move every row that has an error from the block's columns to its rejects."""
    reasons: dict[int, str] = {}
    for name, cells in rows.columns.items():
        for row, error in cells.errors.items():
            reasons.setdefault(row, f"{name!r} {error}")
    if not reasons:
        return rows
    good = np.ones(rows.count, bool)
    good[list(reasons)] = False
    kept = np.flatnonzero(good)
    rejects = [BadRow(rows.locate(row), reason, rows.content(row)) for row, reason in reasons.items()]
    return dataclasses.replace(
        rows,
        columns={name: cells.filter_rows(good) for name, cells in rows.columns.items()},
        count=len(kept),
        locate=lambda row: rows.locate(int(kept[row])),
        content=lambda row: rows.content(int(kept[row])),
        rejects=sorted([*rows.rejects, *rejects], key=lambda reject: reject.location),
    )


class RejectLog:
    """Raises on the first bad row or, with `skip`, collects bad rows and writes them to `location` on exit.

    Without a `location`, they are only counted.
    """

    def __init__(self, skip: bool, location: str | None) -> None:
        self.count = 0
        self._skip, self._location = skip, location
        self._first = ""
        self._buffer = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115 (closed on exit)

    def add(self, rejects: Iterable[BadRow]) -> None:
        """Record bad rows, or raise a DataError for the first one."""
        for where, reason, content in rejects:
            message = f"{where}: {reason}" + ("" if reason.endswith("?") else ".")
            if not self._skip:
                raise DataError(f"{message} To skip bad rows and list them in a file, pass --on-error skip.")
            self.count += 1
            self._first = self._first or message
            entry: dict[str, object] = {"file": where.file}
            if where.unit:
                entry[where.unit] = where.number
            entry["reason"] = reason
            if content is not None:
                entry["content"] = content
            self._buffer.write(json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")

    def __enter__(self) -> RejectLog:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._buffer:
            if error is None:
                self._publish()

    def _publish(self) -> None:
        if self._location and self.count:
            self._buffer.seek(0)
            with storage.writing(self._location) as file:
                shutil.copyfileobj(self._buffer, file)
        elif self._location:
            storage.delete(self._location)
        if self.count:
            listed = f", listed in {self._location}" if self._location else ""
            log.warning("Bad rows skipped: %s%s. The first: %s", f"{self.count:,}", listed, self._first)
