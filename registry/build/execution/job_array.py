"""The state of a job array.

`--prepare` plans the build, each task of the array generates its share of the parts, and a plain build finishes. The
tasks need no lock, since they write only spool files and task results.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import join_truncated

_KEYS, _SIZE = "array.json", "array-size"


class JobArray(NamedTuple):
    """A build that `--prepare` has planned."""

    work_dir: str
    task_keys: list[str]  # Of each part, in order.


class ArrayProgress(NamedTuple):
    """How much of a job array is finished."""

    parts: int
    missing_parts: list[int]
    missing_tasks: list[int] | None  # None until a task has started, and so recorded the array's size.

    def __str__(self) -> str:
        done = f"{self.parts - len(self.missing_parts)} of {self.parts} parts are finished"
        return done + (f"; missing task ids: {join_truncated(self.missing_tasks, 50)}" if self.missing_tasks else "")


def save(work_dir: str, task_keys: list[str]) -> None:
    """Mark a work folder as a job array's."""
    storage.write(storage.join(work_dir, _KEYS), json.dumps(task_keys).encode())


def save_size(work_dir: str, tasks: int) -> None:
    """Record the number of tasks, so that the missing ones can be named."""
    storage.write(storage.join(work_dir, _SIZE), str(tasks).encode())


def find(layout: Layout) -> JobArray | None:
    """Find the dataset's job array, if one is prepared."""
    for name, size in storage.listing(layout.work()).items():
        if size is None and storage.exists(location := layout.work(name, _KEYS)):
            return JobArray(layout.work(name), json.loads(storage.read(location)))
    return None


def array_progress(layout: Layout) -> ArrayProgress | None:
    """Measure the progress of the dataset's job array, if one is prepared."""
    if (array := find(layout)) is None:
        return None
    done = storage.listing(storage.join(array.work_dir, "results"))
    missing = [number for number, key in enumerate(array.task_keys) if key not in done]
    size = int(storage.read(saved)) if storage.exists(saved := storage.join(array.work_dir, _SIZE)) else None
    return ArrayProgress(len(array.task_keys), missing, sorted({part % size for part in missing}) if size else None)
