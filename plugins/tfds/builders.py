"""Opening and preparing TFDS builders, with Shardwright's download settings."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any

import promise
import tensorflow_datasets as tfds

from shardwright.registry import DownloadError, Source, UsageError
from shardwright.registry.plugin_api import did_you_mean, storage, wrap_user_errors
from shardwright.registry.sources import Fetcher


def open_builder(name: str, data_dir: str | None = None) -> Any:
    """Open a builder without downloading or writing anything. `data_dir` defaults to TFDS's own folder."""
    try:
        with _without_bucket():
            return tfds.builder(name, data_dir=data_dir)
    except tfds.core.DatasetNotFoundError:
        known = tfds.list_builders(with_community_datasets=False)
        raise UsageError(
            f"TFDS has no dataset {name!r}.{did_you_mean(name.partition('/')[0], known)} "
            "For a builder of your own, import its module first (on the command line, --import FILE)."
        ) from None
    except (ValueError, AssertionError, TypeError) as error:
        raise UsageError(f"TFDS cannot open {name!r}: {error}") from None


def prepare_builder(name: str, fetcher: Fetcher) -> Any:
    """Return a prepared builder. Data in TFDS's own folder is reused; anything else is prepared under tmp_dir."""
    builder = open_builder(name)
    if not builder.is_prepared():
        tmp_dir = storage.tmp_dir(fetcher.tmp_dir)
        folder = os.path.join(tmp_dir, "tensorflow_datasets")
        with storage.locked(os.path.join(folder, f"{builder.name}.lock"), f"preparing tfds:{name}"):
            builder = open_builder(name, folder)
            if not builder.is_prepared():
                # A fresh folder, because TFDS would reuse one archive's contents for another of the same name.
                with tempfile.TemporaryDirectory(dir=folder) as unpacked:
                    _prepare(builder, fetcher, tmp_dir, unpacked)
    if (kind := builder.info.file_format) not in (None, tfds.core.FileFormat.TFRECORD):
        raise UsageError(
            f"{builder.data_dir} holds {kind.value} files, not TFRecords. Set TFDS_DATA_DIR to another folder."
        )
    return builder


def _prepare(builder: Any, fetcher: Fetcher, tmp_dir: str, unpacked: str) -> None:
    make_manager = builder._make_download_manager

    def make_patched_manager(*arguments: Any, **options: Any) -> Any:
        # TFDS has no public way to redirect its downloads.
        manager = make_manager(*arguments, **options)
        manager._download = partial(_download, builder, fetcher, manager._url_infos, manager._download)
        manager._get_manually_downloaded_path = lambda _: None  # `_download` looks in tmp_dir.
        return manager

    builder._make_download_manager = make_patched_manager
    config = tfds.download.DownloadConfig(manual_dir=tmp_dir, extract_dir=unpacked, try_download_gcs=False)
    with _without_bucket(), wrap_user_errors(f"Preparing {builder.name} in TFDS"), redirect_stdout(sys.stderr):
        builder.download_and_prepare(download_config=config, file_format="tfrecord")


def _download(
    builder: Any, fetcher: Fetcher, all_pins: Mapping[str, Any], tfds_download: Callable[[Any], Any], resource: Any
) -> Any:
    """Take a file from tmp_dir or the mirror. Otherwise let TFDS download it, since it handles each host's quirks."""
    if not storage.is_remote(resource.url):
        return tfds_download(resource)
    fetcher = fetcher.resolved()
    local_fetcher = fetcher if fetcher.mirror else dataclasses.replace(fetcher, offline=True)
    # Some checksums are not in the builder's own list: it downloads them, or they are in TFDS's shared folder.
    pins = builder.url_infos if resource.url in (builder.url_infos or {}) else all_pins
    try:
        files = local_fetcher.fetch({"file": _make_source(resource.url, pins)}, dataset=f"tfds:{builder.name}")
    except DownloadError:
        if fetcher.offline:
            raise
        return tfds_download(resource)
    return promise.Promise.resolve(tfds.core.Path(files["file"].paths[0]))


def _make_source(url: str, pins: Mapping[str, Any]) -> Source:
    """Describe a download. It keeps its upstream name only if it has a checksum and the name is unique."""
    pin, prefix = pins.get(url), hashlib.sha256(url.encode()).hexdigest()[:8]
    if pin is None:
        return Source(url, filename=f"{prefix}-{Source(url).filename}")
    name = os.path.basename(pin.filename or "")
    if not name or sum(other.filename == pin.filename for other in pins.values()) > 1:
        name = f"{prefix}-{name or Source(url).filename}"
    return Source(url, filename=name, sha256=pin.checksum, size=int(pin.size))


@contextmanager
def _without_bucket() -> Iterator[None]:
    """Stop TFDS from querying its public bucket, which it does for every builder that it opens."""
    settings = tfds.core.utils.gcs_utils
    before, settings._is_gcs_disabled = settings._is_gcs_disabled, True
    try:
        yield
    finally:
        settings._is_gcs_disabled = before
