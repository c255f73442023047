"""Copying a finished build to another folder or bucket. It is staged and published there, as a build is."""

from __future__ import annotations

import hashlib

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry._util.progress import progress
from shardwright.registry.build.execution import job_array
from shardwright.registry.build.publish import Staged, clear_work_dirs, finish_pending, has_hash, publish
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import DataError, Error, UsageError, join_truncated


def copy_build(source: Dataset, destination: str, force: bool) -> bool:
    """Copy a build, and return whether there was anything to do. Files that have the right hash already are kept."""
    if destination == source.data_dir:
        raise UsageError(f"{source.name} is in {destination} already. Name another folder to copy it to.")
    layout, manifest = Layout(destination, source.name), source.manifest
    hashes, manifest_hash = manifest.file_hashes(), sha256(manifest.to_bytes())
    with storage.locked(layout.work("lock"), f"building or copying {source.name}"):
        finish_pending(layout)
        present = storage.listing(destination)
        equal = _equal_files(layout, {file: hashes[file] for file in hashes if file in present})
        obsolete = layout.shards_on_disk().keys() - hashes.keys()
        in_the_way = sorted((hashes.keys() & present.keys()) - equal | obsolete)
        has_manifest = has_hash(layout.manifest, manifest_hash)
        if not has_manifest and storage.exists(layout.manifest):
            in_the_way.insert(0, storage.basename(layout.manifest))
        missing = [file for file in hashes if file not in equal]
        if has_manifest and not missing and not obsolete:
            return False
        if job_array.find(layout):
            in_the_way.append("the work of a job array")
        if in_the_way and not force:
            raise Error(
                f"{destination} holds other files of {source.name}: {join_truncated(in_the_way, 3)}. "
                "Nothing was copied. Choose another folder, or replace them with --force."
            )
        clear_work_dirs(layout, keep=(work_dir := layout.work(f"copy-{manifest_hash[:16]}")))
        staged = {file: storage.join(work_dir, file) for file in missing}

        def stage(file: str) -> None:
            if not has_hash(staged[file], hashes[file]):  # An interrupted copy may have come this far.
                _copy_checked(source.locate(file), staged[file], hashes[file])

        with progress(f"{source.name}: copying", len(missing), "files") as advance:
            for _ in storage.for_each(destination, stage, missing):
                advance(1)
        publish(layout, Staged(manifest, staged), obsolete)
    return True


def _equal_files(layout: Layout, hashes: dict[str, str]) -> set[str]:
    equal = set()
    answers = storage.for_each(layout.data_dir, lambda file: has_hash(layout.path(file), hashes[file]), hashes)
    with progress(f"{layout.name}: comparing", len(hashes), "files") as advance:
        for file, is_equal in zip(hashes, answers, strict=True):
            if is_equal:
                equal.add(file)
            advance(1)
    return equal


def _copy_checked(source: str, target: str, expected: str) -> None:
    """Copy a file, hashing it as it is read and again at its destination."""
    if not storage.exists(source):
        raise DataError(f"{source} is missing, so nothing was published. Build it again first.")
    digest = hashlib.sha256()
    with storage.open_read(source) as reader, storage.writing(target) as writer:
        while block := reader.read(2**22):
            digest.update(block)
            writer.write(block)
        if digest.hexdigest() != expected:
            raise DataError(f"{source} is damaged, so nothing was published. `shardwright build --check` repairs it.")
    if not has_hash(target, expected):
        raise Error(f"{target} did not arrive intact, so nothing was published. Run the same command again.")
