"""The results behind `Context.cached`, which incremental builds and job arrays keep from one run for the next."""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.build.execution import job_array
from shardwright.registry.build.execution.spool import DamagedSpool, load_checked, save_checked
from shardwright.registry.build.incremental.inputs import InputIndex
from shardwright.registry.build.incremental.record import describe_problem
from shardwright.registry.build.incremental.watch import Guarded, Watch
from shardwright.registry.context import Context
from shardwright.registry.sources.digests import hash_versions

if TYPE_CHECKING:
    from shardwright.registry.build.job import SourceFiles
    from shardwright.registry.build.plan import Plan

T = TypeVar("T")
CACHE_FILE = "cache"  # In the work folder.


class _Indexed(NamedTuple):
    """The sources as they were at the last call."""

    files: SourceFiles
    hashes: dict[str, str]
    guarded: Guarded


class ResultCache:
    """One run's view of the cache. New results wait in memory until `save` has checked their files."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._used: dict[str, bytes] = {}
        self._versions: list[tuple[list[str], str]] = []  # Of the files behind each new result, before they were read.
        self._indexed: _Indexed | None = None

    def get(self, files: SourceFiles, context: Context, key: Any, compute: Callable[[Context], T], part: Any) -> T:
        """See `Context.cached`."""
        if not self._is_enabled:
            return compute(context)
        _, hashes, guarded = self._index(files)
        own = guarded.index.named_by(part)
        inputs = own.describe() if own.files else [hashes, self._plan.fingerprint["options"]]
        name = json_sha256([self._basis, key, part, inputs])
        if (content := self._used.get(name) or self._saved.get(name)) is not None:
            with suppress(Exception):  # Its classes have changed.
                result: T = pickle.loads(content)
                self._used[name] = content
                return result
        locations = [file.location for file in own.files or guarded.files]
        self._versions += [(each, hash_versions(each)) for each in _by_file_system(locations)]
        if own.files:
            with Watch(files, guarded, own).watching_opens() as watch:
                result = compute(dataclasses.replace(context, files=watch))
            if watch.stray:
                return result
        else:
            result = compute(context)
        self._used[name] = pickle.dumps(result, 5)
        return result

    def save(self, files: SourceFiles) -> None:
        """Keep the results that this run used, and no others, unless a file was written to meanwhile."""
        if not self._used or self._used.keys() == self._saved.keys():
            return
        files.check_unchanged()
        if all(hash_versions(locations) == before for locations, before in self._versions):
            save_checked(self._plan.layout.work(CACHE_FILE), self._used)
            self._saved = dict(self._used)

    def finish(self) -> None:
        """Call once the build is published. Only an incremental build has any more use for the cache."""
        if not self._plan.incremental:
            storage.delete(self._plan.layout.work(CACHE_FILE))

    @cached_property
    def _is_in_array(self) -> bool:
        return not self._plan.settings.prepare and job_array.find(self._plan.layout) is not None

    @cached_property
    def _is_enabled(self) -> bool:
        return self._plan.incremental or self._plan.settings.prepare or self._is_in_array

    @cached_property
    def _saved(self) -> dict[str, bytes]:
        if self._plan.settings.force and not self._is_in_array:
            return {}
        try:
            return dict(load_checked(self._plan.layout.work(CACHE_FILE)))
        except (DamagedSpool, OSError):
            return {}

    @cached_property
    def _basis(self) -> str:
        from importlib.metadata import version

        plan = self._plan
        settings = [plan.seed, plan.holdout_key, plan.filter_keys, plan.incremental]
        return json_sha256([describe_problem(plan), settings, version("shardwright")])

    def _index(self, files: SourceFiles) -> _Indexed:
        last = self._indexed
        if last and last.files is files and len(last.hashes) == len(files.fetched):
            return last
        index, hashes = InputIndex(files.fetched), {name: one.sha256 for name, one in files.fetched.items()}
        if last and any(hashes.get(name, old) != old for name, old in last.hashes.items()):
            self._used.clear()  # A file changed during this run, so a result may be of either content.
        self._indexed = _Indexed(files, hashes, Guarded(index, index.files))
        return self._indexed


def _by_file_system(locations: list[str]) -> list[list[str]]:
    return [[one for one in locations if storage.is_remote(one) == is_remote] for is_remote in (False, True)]
