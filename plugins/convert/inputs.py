"""From the paths that a user gives to sources, and from those to a list of files."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import BinaryIO, NamedTuple

from shardwright.registry import Source, UsageError, storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.sources import Files
from shardwright.registry.sources.compression import SUFFIXES
from shardwright.registry.sources.source import is_http, name_in_url

Paths = str | list[str] | dict[str, str | list[str]]
Fetched = Mapping[str, Files]

# Hidden files, and what Windows, macOS, Office, Spark, NAS boxes and publishers leave beside data.
_LITTER = re.compile(
    r"(?i)(^|/)(\.[^/]|~\$|(__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information|_temporary)/)"
    r"|(^|/)((eh)?thumbs\.db|desktop\.ini|Icon[\r_]?|_SUCCESS|_(common_)?metadata|_(started|committed)_\d+)$"
    r"|(^|/)(?-i:README|readme|Readme|LICEN[CS]E|COPYING)(\.(txt|md))?$|(Zone\.Identifier|~)$"
)
_KINDS = {
    "csv": "csv tsv tab psv",
    "jsonl": "jsonl ndjson json",
    "parquet": "parquet pq parq",
    "lines": "txt text",
    "images": "jpg jpeg jpe jfif png gif bmp tif tiff webp ppm pgm pbm jp2 avif heic",
    "arrays": "npz npy h5 hdf5 hdf pkl pickle",
    "tfrecord": "tfrecord tfrecords record",
    "other": "md rst xml html htm pdf yaml yml toml ini log py sh ipynb mat db xls xlsx doc docx bak mp4 mov wav",
}
_KIND_BY_SUFFIX = {f".{suffix}": kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}


class Input(NamedTuple):
    """One file, as plain values that can stand in a part."""

    source: str
    name: str  # Within the source. Empty for an archive that is read as one file.
    origin: str  # Its whole path, through its archive if it is in one.
    is_named: bool  # Whether the user named this very file.
    split: str = ""
    label: str | None = None

    def open(self, fetched: Fetched) -> BinaryIO:
        return fetched[self.source].open(self.name) if self.name else storage.open_read(self.origin)

    def read(self, fetched: Fetched, size: int = -1) -> bytes:
        with self.open(fetched) as file:
            return file.read(size)

    @property
    def basename(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def folders(self) -> list[str]:
        return self.origin.replace(os.sep, "/").split("/")[:-1]

    @property
    def suffix(self) -> str:
        """The one before that of any compression."""
        stem, suffix = os.path.splitext(self.origin.lower())
        return os.path.splitext(stem)[1] if suffix in SUFFIXES else suffix

    @property
    def kind(self) -> str | None:
        """The format that its name suggests."""
        return _KIND_BY_SUFFIX.get(self.suffix)


def by_split(paths: Paths | os.PathLike[str]) -> dict[str, list[str]]:
    """The paths of each split. Those under "" go by their names."""
    if isinstance(paths, Mapping):
        return {split: list(map(os.fspath, listed(each))) for split, each in paths.items()}
    found: dict[str, list[str]] = {}
    for path in map(os.fspath, listed(paths)):
        if (named := re.fullmatch(r"(?a)(\w+)=(.+)", path)) and not os.path.exists(path):
            found.setdefault(named[1], []).append(named[2])
        else:
            found.setdefault("", []).append(path)
    return found


def listed(value: Sequence[str] | str | os.PathLike[str]) -> list[str]:
    return [os.fspath(value)] if isinstance(value, str | os.PathLike) else list(value)


def named_sources(paths: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, Source]]:
    """A source for each path, with its split, under a name that holds nothing of this machine."""
    sources: dict[str, tuple[str, Source]] = {}
    for split, each in paths.items():
        for path in each:
            if is_http(path):
                name = name_in_url(path)
                # Many sites offer a train.csv, and all downloads share one folder.
                source = Source(path, filename=f"{sha256(path.encode())[:12]}/{name}")
            else:
                name, source = storage.basename(storage.normalize(path)), Source(path=path)
            sources[f"{name} ({len(sources) + 1})" if name in sources else name] = split, source
    if not sources:
        raise UsageError("There is nothing to convert. Give a file, a folder, a glob or a URL.")
    return sources


def list_inputs(sources: Mapping[str, tuple[str, Source]], fetched: Fetched) -> list[Input]:
    """Every file of the sources but litter."""
    inputs: list[Input] = []
    for key, (split, source) in sources.items():
        files = fetched[key]
        names, paths = files.names(), files.paths
        is_one = len(paths) == 1 and (not source.paths or storage.normalize(source.paths[0]) == paths[0])
        if is_one and names != [storage.basename(paths[0])]:
            if "[Content_Types].xml" in names or "content.xml" in names:
                raise UsageError(f"{paths[0]} is a spreadsheet or document. Save it as CSV UTF-8, and convert that.")
            if names and all(name.endswith(".npy") for name in names):  # An npz is a zip, but one input.
                inputs.append(Input(key, "", paths[0], True, split))
                continue
            paths, is_one = [f"{paths[0]}/{name}" for name in names], False
        found = (Input(key, name, path, is_one, split) for name, path in zip(names, paths, strict=True))
        inputs += sorted(one for one in found if is_one or not _LITTER.search(one.name))
    if not inputs:
        raise UsageError(f"There are no data files in {', '.join(sources)}.")
    return inputs


def check_distinct(inputs: Sequence[Input]) -> None:
    seen: set[str] = set()
    for one in inputs:
        if one.origin in seen:
            raise UsageError(f"{one.origin} is given twice, so its examples would be repeated. Give each file once.")
        seen.add(one.origin)


def of_kind(inputs: Sequence[Input], kind: str) -> tuple[list[Input], list[Input]]:
    """The files to read, and those that a folder holds beside them, whose names are of another format."""
    others = {key for key in _KINDS if key != kind}
    sources_with_own = {one.source for one in inputs if one.kind not in others}
    taken: list[Input] = []
    left: list[Input] = []
    for one in inputs:
        is_foreign = one.kind in others and (one.source in sources_with_own or one.kind == "other")
        if is_foreign and not one.is_named:
            left.append(one)
        else:
            taken.append(one)
    if not taken:
        raise UsageError(f"None of the files is named like data, such as {left[0].origin}. Name the files themselves.")
    return taken, left


def rough_size(inputs: Sequence[Input], fetched: Fetched) -> int:
    """The inputs' share of their sources' bytes."""
    size = 0
    for key, count in Counter(one.source for one in inputs).items():
        files = fetched[key]
        if len(files.paths) > 1 and count <= 100:
            size += sum(storage.size(one.origin) for one in inputs if one.source == key)
        else:
            size += files.size * count // len(files.names())
    return size
