"""Turn the user's paths into sources, and list the files in them."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import BinaryIO, NamedTuple

from shardwright.plugins.convert.inputs.own_files import find_files_beside_shards
from shardwright.registry import Source, UsageError
from shardwright.registry.plugin_api import storage
from shardwright.registry.sources import Files

Paths = str | list[str] | dict[str, str | list[str]]
Fetched = Mapping[str, Files]

# Hidden files, READMEs, licenses, and the files that Windows, macOS, Office, Spark and NAS devices leave behind.
_JUNK = re.compile(
    r"(?i)(^|/)(\.[^/]|~\$|(__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information|_temporary)/)"
    r"|(^|/)((eh)?thumbs\.db|desktop\.ini|Icon[\r_]?|_SUCCESS|_(common_)?metadata|_(started|committed)_\d+)$"
    r"|(^|/)(?-i:README|readme|Readme|LICEN[CS]E|COPYING)(\.(txt|md))?$|(Zone\.Identifier|~)$"
)
_EXTENSIONS = {
    "csv": "csv tsv tab psv",
    "jsonl": "jsonl ndjson json",
    "parquet": "parquet pq parq",
    "lines": "txt text",
    "images": "jpg jpeg jpe jfif png gif bmp tif tiff webp ppm pgm pbm jp2 avif heic",
    "arrays": "npz npy h5 hdf5 hdf pkl pickle",
    "tfrecord": "tfrecord tfrecords record",
    "other": "m4v avi mkv webm mpg mpeg flac ogg oga opus mp3 aif aiff "
    "md rst xml html htm pdf yaml yml toml ini log py sh ipynb mat db doc docx bak mp4 mov wav "
    "xls xlsx xlsm xlsb ods",
}
_FORMAT_BY_SUFFIX = {
    f".{suffix}": format_name for format_name, suffixes in _EXTENSIONS.items() for suffix in suffixes.split()
}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSION_SUFFIXES = (".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz", ".zst", ".zstd", ".tzst")
_FILES_PER_SHARD = 512  # On average, in an incremental build of a file for each example.


class InputFile(NamedTuple):
    """One input file. The fields are plain values, so that it can be serialized in a part."""

    source: str
    name: str  # Relative to the source. Empty for an archive that is read as one file.
    origin: str  # The full path, including the archive if it is in one.
    is_explicit: bool  # Whether the user gave this file itself, rather than a folder, glob or archive.
    split: str = ""
    label: str | None = None

    def open(self, fetched: Fetched) -> BinaryIO:
        """Open the file for reading, decompressed."""
        return fetched[self.source].open(self.name) if self.name else storage.open_read(self.origin)

    def read(self, fetched: Fetched, size: int = -1) -> bytes:
        """Read the file, or its first `size` bytes."""
        with self.open(fetched) as stream:
            return stream.read(size)

    @property
    def basename(self) -> str:
        """The file's name without its folders."""
        return self.name.rpartition("/")[2]

    @property
    def folders(self) -> list[str]:
        """The folder names in the full path, outermost first."""
        return self.origin.replace(os.sep, "/").split("/")[:-1]

    @property
    def suffix(self) -> str:
        """The lowercase extension, ignoring a compression suffix such as ".gz"."""
        stem, suffix = os.path.splitext(self.origin.lower())
        return os.path.splitext(stem)[1] if suffix in _COMPRESSION_SUFFIXES else suffix

    @property
    def begins_shard(self) -> bool:
        """Whether an incremental build begins a shard here. A hash of the name says so, wherever the file stands."""
        return int.from_bytes(hashlib.sha256(os.fsencode(self.name)).digest()[:4], "big") % _FILES_PER_SHARD == 0

    @property
    def suffix_format(self) -> str | None:
        """The format that the extension suggests, if any."""
        return _FORMAT_BY_SUFFIX.get(self.suffix)


def group_by_split(paths: Paths | os.PathLike[str]) -> dict[str, list[str]]:
    """Group paths by their SPLIT= prefix. Paths without one go under "", and get a split from their names later."""
    if isinstance(paths, Mapping):
        return {split: list(map(os.fspath, as_list(split_paths))) for split, split_paths in paths.items()}
    found: dict[str, list[str]] = {}
    for path in map(os.fspath, as_list(paths)):
        if (match := re.fullmatch(r"(?a)(\w+)=(.+)", path)) and not os.path.exists(path):
            found.setdefault(match[1], []).append(match[2])
        else:
            found.setdefault("", []).append(path)
    return found


def as_list(value: Sequence[str] | str | os.PathLike[str]) -> list[str]:
    """Wrap a single string or path in a list."""
    return [os.fspath(value)] if isinstance(value, str | os.PathLike) else list(value)


def make_sources(paths: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, Source]]:
    """Make a Source for each path. Return (split, source) by a name that does not depend on the machine."""
    sources: dict[str, tuple[str, Source]] = {}
    for split, split_paths in paths.items():
        for path in split_paths:
            if is_http(path):
                name = str(Source(path).filename)
                # Many sites offer a train.csv, and all downloads share one folder.
                source = Source(path, filename=f"{hashlib.sha256(path.encode()).hexdigest()[:12]}/{name}")
            else:
                name, source = storage.basename(storage.normalize(path)), Source(path=path)
            sources[f"{name} ({len(sources) + 1})" if name in sources else name] = split, source
    if not sources:
        raise UsageError("There is nothing to convert. Give a file, a folder, a glob or a URL.")
    return sources


def list_inputs(sources: Mapping[str, tuple[str, Source]], fetched: Fetched) -> list[InputFile]:
    """List the files of all sources, without junk files."""
    inputs: list[InputFile] = []
    for key, (split, source) in sources.items():
        files = fetched[key]
        names, paths = files.names(), files.paths
        is_single_file = len(paths) == 1 and (not source.paths or storage.normalize(source.paths[0]) == paths[0])
        if is_single_file and names != [storage.basename(paths[0])]:
            is_workbook = any(name.startswith("xl/workbook.") for name in names) or paths[0].lower().endswith(".ods")
            if not is_workbook and ("[Content_Types].xml" in names or "content.xml" in names):
                raise UsageError(f"{paths[0]} is a document. Save it as CSV UTF-8 or as text, and convert that.")
            if is_workbook or (names and all(name.endswith(".npy") for name in names)):  # A zip that is one input.
                inputs.append(InputFile(key, "", paths[0], True, split))
                continue
            paths, is_single_file = [f"{paths[0]}/{name}" for name in names], False
        found = (InputFile(key, name, path, is_single_file, split) for name, path in zip(names, paths, strict=True))
        own = set() if is_single_file else find_files_beside_shards(files, names)
        inputs += sorted(file for file in found if is_single_file or not (_JUNK.search(file.name) or file.name in own))
    if not inputs:
        raise UsageError(f"There are no data files in {', '.join(sources)}.")
    return inputs


def check_distinct(inputs: Sequence[InputFile]) -> None:
    """Raise a UsageError if a file is listed twice."""
    seen: set[str] = set()
    for file in inputs:
        if file.origin in seen:
            raise UsageError(f"{file.origin} is given twice, so its examples would be repeated. Give each file once.")
        seen.add(file.origin)


def select_format(inputs: Sequence[InputFile], format_name: str) -> tuple[list[InputFile], list[InputFile]]:
    """Separate the files to read from those that were found next to them but have another format's extension."""
    others = {key for key in _EXTENSIONS if key != format_name}
    sources_with_match = {file.source for file in inputs if file.suffix_format not in others}
    selected: list[InputFile] = []
    ignored: list[InputFile] = []
    for file in inputs:
        is_foreign = file.suffix_format in others and (
            file.source in sources_with_match or file.suffix_format == "other"
        )
        if is_foreign and not file.is_explicit:
            ignored.append(file)
        else:
            selected.append(file)
    if not selected:
        raise UsageError(f"No file has a data extension (for example, {ignored[0].origin}). Pass the files explicitly.")
    return selected, ignored


def estimate_size(inputs: Sequence[InputFile], fetched: Fetched) -> int:
    """Estimate the total size of the files in bytes."""
    size = 0
    for key, count in Counter(file.source for file in inputs).items():
        files = fetched[key]
        if len(files.paths) > 1 and count <= 100:
            size += sum(storage.size(file.origin) for file in inputs if file.source == key)
        else:
            size += files.size * count // len(files.names())
    return size


def is_http(path: str) -> bool:
    """Return whether a path is a web URL."""
    return path.lower().startswith(("http://", "https://"))
