"""Noticing when code reads a source file that is not its own, so that its result is never reused after a change."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, cast

from shardwright.registry.build.incremental.inputs import InputIndex, Named
from shardwright.registry.sources import Files
from shardwright.registry.sources.files import SourceFile
from shardwright.registry.sources.paths import clean, is_pattern
from shardwright.registry.storage import is_remote

_active: list[Watch] = []


class Guarded:
    """The files that only those who name them may read."""

    def __init__(self, index: InputIndex, files: Collection[SourceFile]) -> None:
        self.index, self.files = index, frozenset(files)
        self.sources = {file.source for file in files}
        self.by_part: dict[int | str, Named] = {}  # What each part names, by its seed.


class Watch(Mapping[str, Files]):
    """Stands in for `context.files`, and notes the first read whose result may depend on another's files."""

    def __init__(self, files: Mapping[str, Files], guarded: Guarded, own: Named) -> None:
        self._files, self._guarded, self._own = files, guarded, own
        self._is_fetching = False
        self.stray: str | None = None  # What was read, in words.

    @contextmanager
    def watching_opens(self) -> Iterator[Watch]:
        """Also see the files that Python opens by their paths. What native libraries open cannot be seen."""
        _install_audit_hook()
        _active.append(self)
        try:
            yield self
        finally:
            _active[:] = [watch for watch in _active if watch is not self]

    def __getitem__(self, source: str) -> Files:
        self._is_fetching = True  # A worker may hash every file of the source.
        try:
            files = self._files[source]
        finally:
            self._is_fetching = False
        if source not in self._guarded.sources or (source, "") in self._own.folders:
            return files
        first = next(iter(self._guarded.index.by_source[source].values()))
        if first.is_single:
            self._note_file(first)
            return files
        return cast(Files, _WatchedFiles(files, source, self))

    def __iter__(self) -> Iterator[str]:
        self.note("the list of sources")
        return iter(self._files)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __contains__(self, source: object) -> bool:
        if not any(file.source == source for file in self._own.files):
            self.note("the list of sources")
        return source in self._files

    def note(self, what: str) -> None:
        """Record a stray read."""
        self.stray = self.stray or what

    def note_name(self, source: str, name: object, is_listing: bool) -> None:
        """Check a name or a pattern that was given to one of a source's methods."""
        text = "" if name is None else clean(str(name))
        file = self._guarded.index.by_source[source].get(text)
        if file and not (is_listing and is_pattern(text)):
            self._note_file(file)
        elif not any(folder.source == source and text.startswith(folder.prefix) for folder in self._own.folders):
            # A name that matches nothing of another's today may do so tomorrow.
            self.note(f"{text!r} in the source {source!r}" if text else f"the whole source {source!r}")

    def note_open(self, path: str) -> None:
        """Check a path that is being opened, however it is spelled."""
        for file in () if self._is_fetching else self._guarded.index.by_basename.get(os.path.basename(path), ()):
            with suppress(OSError):
                if self._is_stray(file) and os.path.samefile(path, file.location):
                    self._note_file(file)

    def _is_stray(self, file: SourceFile) -> bool:
        return file in self._guarded.files and file not in self._own.files

    def _note_file(self, file: SourceFile) -> None:
        if self._is_stray(file):
            self.note(file.name)


class _WatchedFiles:
    """A source of several files. Whatever is not known to touch only one part's files counts as reading them all."""

    def __init__(self, files: Files, source: str, watch: Watch) -> None:
        self._files, self._source, self._watch = files, source, watch

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(vars(self).get("_files"), attribute)
        if attribute in ("open", "read", "lines", "names", "members", "streams"):
            return partial(self._call, attribute)
        if attribute != "unpacked" or is_remote(self._files.paths[0]):  # A local folder is only a path to open.
            self._watch.note(f"the whole source {self._source!r}")
        return value

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        name = args[0] if args else kwargs.get("name", kwargs.get("pattern"))
        self._watch.note_name(self._source, name, is_listing=method in ("names", "members", "streams"))
        return getattr(self._files, method)(*args, **kwargs)


@cache  # A hook cannot be removed.
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            for watch in _active:
                watch.note_open(os.fsdecode(arguments[0]))

    sys.addaudithook(hook)
