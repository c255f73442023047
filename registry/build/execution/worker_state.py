"""Giving a worker the caller's state, so that it runs what the build hashed.

A worker imports the user's modules afresh. It would miss whatever the caller has set in them since, and would load
any file that was saved after the build began.
"""

from __future__ import annotations

import importlib
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from shardwright.registry._util.hashes import sha256
from shardwright.registry._util.module_files import source_file
from shardwright.registry._util.units import MB
from shardwright.registry.build.fingerprint import CodeFingerprint
from shardwright.registry.build.fingerprint.files import read_source
from shardwright.registry.build.fingerprint.variables import Variable, Walk, find_owner
from shardwright.registry.errors import Error

_MAX_VALUE_SIZE = 64 * MB  # A larger value is only compared: it is likely to be a table that the import loads.
_MISSING = object()


class WorkerDiffers(Error):
    """A worker cannot be given the code or data that the build hashed."""


class WorkerState(NamedTuple):
    """The caller's files and variables."""

    own_package: str
    modules: Mapping[str, tuple[str, str]]  # The path of each, and the hash of its text when the build began.
    variables: list[tuple[Variable, str, bytes | None]]  # Each with its hash and, if possible, its pickle.

    @classmethod
    def capture(
        cls, code: CodeFingerprint, objects: Iterable[object], is_imported: Callable[[str], bool]
    ) -> WorkerState:
        """Record what `objects` can reach in the modules that a worker imports. The others are pickled by value."""
        walk = Walk(code.own_package, as_loaded=True)
        if code.hash is not None:
            walk.add_root("the task", list(objects))
        variables = [
            (variable, digest, _pickle(value))
            for variable, value, digest in walk.found.values()
            if variable.module and is_imported(variable.module)
        ]
        modules = {name: file for name, file in code.modules.items() if is_imported(name)}
        return cls(code.own_package, modules if walk.met_users_code else {}, variables)

    def check_files(self) -> None:
        """Raise unless the user's files, as this process finds them, have the text that was hashed."""
        for name, (path, expected) in self.modules.items():
            path = source_file(name) or path
            if os.path.isfile(path) and sha256(read_source(path)) != expected:
                raise WorkerDiffers(f"{path} is not the version of the module {name} that the build began with")

    def restore(self) -> None:
        """Set each variable that differs from the caller's."""
        for module in dict.fromkeys(variable.module for variable, _, _ in self.variables):
            with suppress(ImportError):  # If a task needs it, loading that task will fail.
                importlib.import_module(module)  # All of them first, since an import may change another module.
        walk = Walk(self.own_package, as_loaded=True)
        changed = []
        for variable, expected, pickled in self.variables:
            owner = find_owner(variable.module, variable.owner)
            own = getattr(owner, "__dict__", {}).get(variable.name, _MISSING)
            if variable.module in sys.modules and (digest := walk.digest_variable(own)) != expected:
                changed.append((variable, owner, digest, pickled))
        for variable, owner, digest, pickled in changed:
            with suppress(Exception):
                value = pickle.loads(pickled or b"")
                if walk.digest_variable(value) != digest:  # A function or class is pickled as its name alone.
                    setattr(owner, variable.name, value)
                    continue
            raise WorkerDiffers(f"{variable} has another value in a worker, and the caller's cannot be sent")


def _pickle(value: Any) -> bytes | None:
    import cloudpickle

    with suppress(Exception):
        if len(pickled := cloudpickle.dumps(value)) <= _MAX_VALUE_SIZE:
            return bytes(pickled)
    return None
