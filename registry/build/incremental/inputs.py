"""Which source files a part names: by their path, their name, their folder or their source."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from shardwright.registry.dataset.manifest import FILTER_SOURCE
from shardwright.registry.sources import Files
from shardwright.registry.sources.files import SourceFile, list_source_files


class Folder(NamedTuple):
    """The files of a source whose names have a prefix."""

    source: str
    prefix: str  # Ends with a slash, or is empty for the whole source.


class Named(NamedTuple):
    """What a part names."""

    files: frozenset[SourceFile]
    folders: frozenset[Folder]  # A file that is added to one of these will be among `files`.

    def describe(self) -> list[tuple[str, str, str]]:
        """List the files by source, name and hash, which are the same on every machine."""
        return sorted((file.source, file.name, file.sha256) for file in self.files)


class InputIndex:
    """The files of a build's sources. An archive counts as one file."""

    def __init__(self, fetched: Mapping[str, Files]) -> None:
        # A filter's files count through what it drops.
        own = {source: files for source, files in fetched.items() if not source.startswith(FILTER_SOURCE)}
        self.by_source = {source: list_source_files(source, files) for source, files in own.items()}
        self.files = [file for files in self.by_source.values() for file in files.values()]
        self._singles = {file.source: file for file in self.files if file.is_single}
        self._by_location = self._group(lambda file: file.location)
        self._by_name = self._group(lambda file: file.name)

    def named_by(self, part: Any, sources: Collection[str] | None = None) -> Named:
        """Find what the strings in a part's value name, among some sources or all.

        Only the most exact kind of name counts, so that a label such as "cat" beside a path does not name the folder.
        """
        texts = set(_strings(part))

        def find(table: Mapping[str, list[Any]]) -> list[Any]:
            found = (one for text in texts for one in table.get(text, ()))
            return [one for one in found if sources is None or one.source in sources]

        files = find(self._by_location) or find(self._by_name)
        singles = [self._singles[text] for text in texts if text in self._singles]
        folders = [] if files or singles else find(self._folder_names)
        files += [file for folder in folders for file in self._folders[folder]]
        return Named(frozenset(files + singles), frozenset(folders))

    def without_paths(self, part: Any, named: Named) -> Any:
        """Replace the locations in a part's value, so that it is the same wherever the sources lie."""
        archives = sorted(file.location + "/" for file in named.files if file.is_single)

        def replace(value: Any) -> Any:
            if isinstance(value, list | tuple | dict):
                return list(map(replace, value.items() if isinstance(value, dict) else value))
            if not isinstance(value, str):
                return value
            if value in self._by_location:
                return self._by_location[value][0].sha256
            if named.folders and value in self._folder_names:
                return self._folder_names[value][0].prefix
            return next((value.removeprefix(archive) for archive in archives if value.startswith(archive)), value)

        return replace(part)

    @cached_property
    def by_basename(self) -> dict[str, list[SourceFile]]:
        """The files by the last part of their locations."""
        return self._group(lambda file: os.path.basename(file.location))

    @cached_property
    def _folders(self) -> dict[Folder, list[SourceFile]]:
        folders = defaultdict(list)
        for file in self.files:
            if not file.is_single:
                for end in (0, *(at + 1 for at, letter in enumerate(file.name) if letter == "/")):
                    folders[Folder(file.source, file.name[:end])].append(file)
        return dict(folders)

    @cached_property
    def _folder_names(self) -> dict[str, list[Folder]]:
        names = defaultdict(list)
        for folder, (file, *_) in self._folders.items():
            location = file.location[: len(file.location) - len(file.name) + len(folder.prefix)]
            name = folder.prefix or f"{folder.source}/"
            for spelling in {name, name[:-1], location, location[:-1]}:
                names[spelling].append(folder)
        return dict(names)

    def _group(self, key: Callable[[SourceFile], str]) -> dict[str, list[SourceFile]]:
        groups = defaultdict(list)
        for file in self.files:
            groups[key(file)].append(file)
        return dict(groups)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _strings(item)
