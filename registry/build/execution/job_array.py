"""What `--prepare` leaves for the tasks of a job array, and how far they have come."""

from __future__ import annotations

import json
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import join_truncated

_FILE = "array.json"


class ArrayPlan(NamedTuple):
    staging: str
    receipts: list[str]  # Of each part's task, in order.

    def write(self, layout: Layout) -> None:
        storage.write(layout.work(self.staging, _FILE), json.dumps(self.receipts).encode())

    @classmethod
    def read(cls, layout: Layout) -> ArrayPlan | None:
        for name, size in storage.listing(layout.work()).items():
            if size is None and storage.exists(location := layout.work(name, _FILE)):
                return cls(name, json.loads(storage.read(location)))
        return None


class ArrayProgress(NamedTuple):
    parts: int
    missing_parts: list[int]
    missing_tasks: list[int] | None  # None until a task has started, and so told the array's size.

    def __str__(self) -> str:
        done = f"{self.parts - len(self.missing_parts)} of {self.parts} parts are finished"
        return done + (f"; missing task ids: {join_truncated(self.missing_tasks, 50)}" if self.missing_tasks else "")


def note_array_size(layout: Layout, array: ArrayPlan, size: int) -> None:
    storage.write(layout.work(array.staging, "array-size"), str(size).encode())


def array_progress(layout: Layout) -> ArrayProgress | None:
    """None where no job array is prepared."""
    array = ArrayPlan.read(layout)
    if array is None:
        return None
    done = storage.listing(layout.work(array.staging, "receipts"))
    missing = [number for number, receipt in enumerate(array.receipts) if receipt not in done]
    size = int(storage.read(noted)) if storage.exists(noted := layout.work(array.staging, "array-size")) else None
    return ArrayProgress(len(array.receipts), missing, sorted({part % size for part in missing}) if size else None)
