"""The fingerprint of the user's code behind a problem, and of the data that this code refers to.

`values` hashes any value, `variables` finds the variables that code can reach, and `files` reads the code's text.
Built-in problems count by their `version`, and libraries by name alone.
"""

from __future__ import annotations

import logging
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.build.fingerprint.variables import Walk
from shardwright.registry.errors import Error, join_truncated
from shardwright.registry.problem import Problem

log = logging.getLogger("shardwright")


class _Known(NamedTuple):
    """A hash that this process has taken."""

    hash: str
    digests: dict[str, str]  # Of its variables, updated with whatever builds have done to them since.


_known: deque[_Known] = deque(maxlen=256)


class CodeFingerprint:
    """The state of a problem's code before a build."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.own_package = type(problem).__module__.partition(".")[0]
        walk = self._walk()
        self.modules = walk.module_files()
        self.hash: str | None = None  # None where no user code is involved.
        if not walk.met_users_code:
            return
        self._before = walk.digests()
        self._texts = walk.text_hashes()
        self.hash = _recall_hash(self._before | self._texts)
        if walk.unhashable:
            log.warning(
                "%s cannot hash %s, so a rerun will not notice a change there. After one, use --force.",
                problem.name,
                join_truncated(sorted(walk.unhashable)),
            )

    def ignore_changes_by_build(self) -> None:
        """Call after a build, so that the caches and counters that it changed do not make the next run a rebuild."""
        if self.hash is None:
            return
        with suppress(Error, OSError):  # A file was saved or deleted meanwhile, which must count.
            walk = self._walk()
            texts, after = walk.text_hashes(), walk.digests()
            if not self._texts.items() <= texts.items():
                return
            changed = {key: digest for key, digest in after.items() if digest != self._before.get(key, digest)}
            for known in _known:  # Problems may share a variable.
                known.digests.update({k: new for k, new in changed.items() if known.digests.get(k) == self._before[k]})
            _known.append(_Known(self.hash, after | texts))

    def _walk(self) -> Walk:
        problem, walk = self._problem, Walk(self.own_package)
        walk.add_root("the class", type(problem))
        walk.add_root("the features", list(problem.features.values()))
        if filters := list(problem.example_filters):
            walk.add_root("the filters", filters)
        options = problem.option_values()
        for name, value in vars(problem).items():
            if name not in ("name", "sources", *options):  # Those are compared one by one.
                walk.add_root(f"self.{name}", value)
        walk.add_root("the order of the options", [list(one) for one in options.values() if isinstance(one, dict)])
        return walk


def _recall_hash(digests: dict[str, str]) -> str:
    for known in reversed(_known):
        if known.digests == digests:
            return known.hash
    _known.append(_Known(json_sha256(digests), digests))
    return _known[-1].hash
