"""The declaration of one of a dataset's inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256, sha256
from shardwright.registry.errors import UsageError
from shardwright.registry.storage.remote import redact as redact

_DIGITS = {"sha256": 64, "sha1": 40, "md5": 32}


@dataclass(frozen=True)
class Source:
    """One input: a `url` to fetch into tmp_dir, a `path` to read in place, or a `filename` that the user supplies.

    `path` is a file, a folder or a glob, or several of those. `splits` names the splits that need the source (None:
    all). `alternatives` are equivalent sources, one of which is used if it is already on disk.

    Or the input is a `dataset`: any name that `load` takes, in `data_dir` or else in the new build's own data folder.
    """

    url: str | None = None
    _: KW_ONLY
    path: storage.Location | Sequence[storage.Location] | None = None
    mirrors: Sequence[str] = ()
    sha256: str | None = None
    sha1: str | None = None
    md5: str | None = None
    size: int | None = None
    filename: str | None = None
    splits: Sequence[str] | None = None
    alternatives: Sequence[Source] = ()
    dataset: str | None = None
    data_dir: storage.Location | None = None

    def __post_init__(self) -> None:
        def put(field: str, value: object) -> None:
            object.__setattr__(self, field, value)

        put("mirrors", _as_tuple(self.mirrors))
        put("alternatives", _as_tuple(self.alternatives))
        put("splits", None if self.splits is None else _as_tuple(self.splits))
        for algorithm, digest in self.pins.items():
            if not re.fullmatch(f"[0-9a-fA-F]{{{_DIGITS[algorithm]}}}", digest):
                raise UsageError(f"{algorithm}={digest!r} is not a hash of {_DIGITS[algorithm]} hex digits.")
            put(algorithm, digest.lower())
        if any(one.dataset for one in self.alternatives):
            raise UsageError("A Source's alternatives are files, so none can be a dataset.")
        if self.dataset is not None or self.data_dir is not None:
            if not isinstance(self.dataset, str) or not self.dataset:
                raise UsageError(f'A Source\'s dataset is a name such as "web" or "web@TAG", not {self.dataset!r}.')
            if any(value for name, value in vars(self).items() if name not in ("dataset", "data_dir")):
                raise UsageError("A Source with a dataset takes nothing else but a data_dir. To pin it, write NAME@ID.")
            return
        if self.path is not None:
            if self.url or self.filename or self.mirrors:
                raise UsageError("A Source with a path is read in place, so it takes no url, mirrors or filename.")
            paths = tuple(os.fspath(path) for path in _as_tuple(self.path))
            if not paths or not all(paths):
                raise UsageError("A Source's path is empty. Give a file, a folder or a glob.")
            if any(map(is_http, paths)):
                raise UsageError("A Source's path cannot be a web address. Give it as Source(url=...).")
            put("path", paths[0] if len(paths) == 1 else paths)
            return
        if self.url is not None and not storage.is_remote(str(self.url)):
            raise UsageError(f"{self.url!r} is not a URL. For a local file, write Source(path=...).")
        if self.url is None and self.filename is None:
            raise UsageError("A Source needs a url, a path or a filename, or else a dataset.")
        put("filename", self.filename or name_in_url(self.url or ""))
        if not is_inside(self.filename or ""):
            raise UsageError(f"filename={self.filename!r} must be a name inside tmp_dir, such as 'corpus.tgz'.")

    @property
    def pins(self) -> dict[str, str]:
        """The pinned hashes, by algorithm."""
        return {algorithm: digest for algorithm in _DIGITS if (digest := getattr(self, algorithm)) is not None}

    @property
    def paths(self) -> tuple[str, ...]:
        """`path` as a tuple; empty for a source that is downloaded or supplied by hand."""
        return () if self.path is None else _as_tuple(self.path)

    def needed_by(self, splits: Iterable[str]) -> bool:
        """Return whether any of these splits needs the source."""
        return self.splits is None or not set(self.splits).isdisjoint(_as_tuple(splits))


def declared_hash(source: Source) -> str | None:
    """Hash which file a download is declared to be: its pins, or else its URL. A path has only its content."""
    if source.paths:
        return None
    if source.dataset:
        return json_sha256(source.dataset)
    return json_sha256([one.pins or url_hash(one) or one.filename for one in (source, *source.alternatives)])


def url_hash(source: Source) -> str | None:
    """Hash a source's URL, without its credentials."""
    return None if source.url is None else hash_url(source.url)


def hash_url(url: str) -> str:
    """Hash a URL, without its credentials."""
    url = redact(url)
    if "=***" in url and not drive_id(url):  # A signed URL changes each time that it is issued.
        url = url.partition("?")[0]
    return sha256(os.fsencode(url))


def is_http(url: str) -> bool:
    """Return whether a URL is http or https."""
    return url.lower().startswith(("http://", "https://"))


def is_inside(name: str) -> bool:
    """Return whether a relative name stays inside its folder on every platform."""
    parts = re.split(r"[/\\]", name)
    drive = re.match("[A-Za-z]:", name) or (os.name == "nt" and ":" in name)
    return bool(parts[0]) and parts[-1] != "." and ".." not in parts and "\0" not in name and not drive


def drive_id(url: str) -> str | None:
    """Return the file id of a Google Drive link, or None for any other URL, such as a Sheet's export."""
    parts = urlsplit(url)
    if parts.hostname not in ("drive.google.com", "docs.google.com", "drive.usercontent.google.com"):
        return None
    path = re.sub(r"^/a/[^/]+|/u/\d+(?=/)", "", parts.path)  # The organisation and the account that it was copied in.
    if shared := re.match(r"/file/d/([\w-]+)", path):
        return shared[1]
    if re.match("/(spreadsheets|document|presentation|drawings)/", path):
        return None
    return parse_qs(parts.query).get("id", [""])[0] or None


def name_in_url(url: str) -> str:
    """Return the URL's last segment as a file name that is safe on every platform."""
    try:
        name = drive_id(url) or unquote(urlsplit(url).path.rstrip("/").rpartition("/")[2])
    except ValueError as error:
        raise UsageError(f"{redact(url)} is not a valid URL: {redact(str(error))}") from None
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name)[-120:].strip(". ") or "download"


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, str | os.PathLike | Source) else tuple(value)
