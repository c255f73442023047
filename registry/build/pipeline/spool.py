"""The files that tasks hand to one another in the staging.

They are not flushed to the disk, so each carries a CRC: a power cut must not turn into wrong data.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

from fastcrc.crc32 import iscsi as crc32c

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import Error
from shardwright.registry.records.columns import Binaries, binaries, contents, offsets_of


class DamagedSpool(Error):
    """The staging is of no more use, and is cleared."""


class Run(TypedDict):
    """A file of framed records, in which record i is in lane i mod `lanes`.

    Each lane is its records' sizes and then the records. An index of each lane's offset and CRC comes last.
    """

    file: str
    count: int
    size: int  # Of the records alone.
    lanes: int


@dataclass(frozen=True)
class Spool:
    folder: str

    def new_file(self) -> str:
        """Unique, so that a task which runs twice at once does no harm."""
        return os.urandom(12).hex()

    def path(self, file: str) -> str:
        return storage.join(self.folder, file)

    def put(self, value: Any) -> str:
        content, file = pickle.dumps(value, 5), self.new_file()
        with storage.writing(self.path(file), durable=False) as output:
            output.writelines([crc32c(content).to_bytes(4, "little"), content])
        return file

    def get(self, file: str) -> Any:
        content = memoryview(self._read(file, 0))
        self._check(file, content[4:], int.from_bytes(content[:4], "little"))
        return pickle.loads(content[4:])

    def delete(self, files: Iterable[str]) -> None:
        list(storage.for_each(self.folder, storage.delete, list(map(self.path, files))))

    def write_run(self, batches: list[Binaries], lanes: int) -> Run:
        records, file = pa.concat_arrays(batches), self.new_file()
        batches.clear()
        index, at = [], 0
        with storage.writing(self.path(file), durable=False) as output:
            for lane in range(min(lanes, len(records))):
                data, offsets = contents(records.take(np.arange(lane, len(records), lanes)) if lanes > 1 else records)
                content = np.diff(offsets).astype("<u4").tobytes() + data.data
                output.write(content)
                index.append((at, at + len(content), crc32c(content)))
                at += len(content)
            output.write(np.array(index, "<i8").tobytes())
        return Run(file=file, count=len(records), size=at - 4 * len(records), lanes=lanes)

    def read_lane(self, run: Run, lane: int) -> Binaries:
        count = len(range(lane, run["count"], run["lanes"]))
        entry = run["size"] + 4 * run["count"] + 24 * lane
        start, stop, crc = np.frombuffer(self._read(run["file"], entry, entry + 24).ljust(24), "<i8").tolist()
        content = self._read(run["file"], start, stop) if 0 <= start < stop <= entry else b""
        self._check(run["file"], content, crc)
        return binaries(memoryview(content)[4 * count :], offsets_of(np.frombuffer(content, "<u4", count)))

    def _read(self, file: str, start: int, stop: int | None = None) -> bytes:
        try:
            return storage.read(self.path(file), start, stop)
        except FileNotFoundError:
            raise DamagedSpool(f"The work file {self.path(file)} is gone. Run the same command again.") from None

    def _check(self, file: str, content: Any, crc: int) -> None:
        if not content or crc32c(content) != crc:
            raise DamagedSpool(f"The work file {self.path(file)} is damaged. Run the same command again.")
