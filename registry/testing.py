"""Check a problem in a few lines, from small source files.

def test_poems(tmp_path):
    data = check_problem("poems", tmp_path, {"poems.zip": {"train.txt": "one\\ntwo\\n", "dev.txt": "three\\n"}})
    assert data.splits == {"train": 2, "dev": 1}
"""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import zstandard

from shardwright.registry import catalog, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.problem import Problem

Content = str | bytes | Path | Mapping[str, Any]
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    **dict.fromkeys((".gz", ".tgz"), partial(gzip.compress, mtime=0)),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstandard.compress,
}


def check_problem(
    problem: str | Problem | type[Problem],
    folder: storage.Location,
    files: Mapping[str, Content] | None = None,
    **settings: Any,
) -> Dataset:
    """Build a problem twice under `folder`, offline, and return the dataset.

    `files` stand in for its downloads, by file name: see `write_source`. It fails unless every example fits the
    features and reads back, and a build in other processes gives the same bytes. `settings` go to `generate_data`.
    """
    if not isinstance(problem, Problem):
        problem = problem() if isinstance(problem, type) else catalog.get(problem)
    root = Path(folder)
    for name, content in (files or {}).items():
        write_source(root / "downloads" / name, content)
    settings = {"tmp_dir": root / "downloads", "offline": True, "trust_local": True, **settings}
    first: Dataset = problem.generate_data(root / "first", **{"workers": 1, **settings})
    for split in first.splits:
        for example in first.examples(split):
            first.decode(example)
    settings["runner"] = _AlwaysInWorkers(Settings(workers=2))
    second: Dataset = problem.generate_data(root / "second", **settings)
    hashes = [
        {file: file_sha256(data.locate(file)) for file in data.manifest.file_hashes()} for data in (first, second)
    ]
    if differing := sorted({file for file, _ in hashes[0].items() ^ hashes[1].items()}):
        raise AssertionError(
            f"Two builds of {problem.name} differ in {', '.join(differing)}. Does the generator depend on the order of "
            "a set or a folder, on the time, or on a random generator of its own with no seed?"
        )
    return first


def write_source(path: storage.Location, content: Content) -> None:
    """Write a stand-in for a download.

    A Path is copied, and bytes are written as they are. Text is UTF-8, compressed where the name ends in .gz, .bz2,
    .xz or .zst. A dict of such contents becomes an archive: a zip if the name ends in .zip, and else a tar. The same
    content always gives the same bytes.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, os.PathLike):
        shutil.copyfile(content, path)
    else:
        path.write_bytes(_as_bytes(path.name, content))


def _as_bytes(name: str, content: Content) -> bytes:
    if isinstance(content, bytes | os.PathLike):
        return content if isinstance(content, bytes) else Path(content).read_bytes()
    suffix = Path(name).suffix
    data = content.encode() if isinstance(content, str) else _archive(suffix, content)
    return _COMPRESSORS[suffix](data) if suffix in _COMPRESSORS else data


def _archive(suffix: str, members: Mapping[str, Content]) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") if suffix == ".zip" else tarfile.open(fileobj=output, mode="w") as archive:
        for name, content in members.items():
            data = _as_bytes(name, content)
            if isinstance(archive, zipfile.ZipFile):
                archive.writestr(zipfile.ZipInfo(name), data)  # With a fixed date.
            else:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return output.getvalue()


class _AlwaysInWorkers(LocalRunner):
    """Uses workers even for a small build: they hash strings differently, and have only what was sent to them."""

    def is_worth_using(self, tasks: int, size: int | None) -> bool:
        return True
