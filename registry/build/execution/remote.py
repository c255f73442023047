"""Workers on other machines: checking that they have the build's code, and running each task in a child process."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

from shardwright.registry._util.hashes import sha256
from shardwright.registry._util.module_files import library_paths, source_file
from shardwright.registry.build.execution.local import start_pool
from shardwright.registry.errors import CodeError, Error, UsageError
from shardwright.registry.plugin_loader import installed_plugins

_SHARE_CODE = "Put your code where all workers find it at the same path, or install it on them as a plugin."
_IDLE_SECONDS = 10

_child = threading.local()  # Each thread's `pool` of one process, and the `stage` that it serves.


class Environment(TypedDict):
    """The code that a build was planned with. A plain dict, so that a worker with other versions can read it."""

    python: str
    packages: dict[str, str]  # The versions of Shardwright and of the plugins in use.
    modules: dict[str, str]  # The hashes of the user's own modules.
    folders: list[str]  # Where those are imported from.


def describe_environment(used_modules: Iterable[str]) -> Environment:
    """Describe this process's code."""
    used = ["shardwright.problems", *used_modules]
    packages = {plugin.package: plugin.version for plugin in installed_plugins() if any(map(plugin.owns, used))}
    libraries = library_paths()
    own = {
        name: file
        for name in list(sys.modules)
        if not name.startswith(("__", "shardwright."))
        and (file := source_file(name))
        and not file.startswith(libraries)
    }
    path = [os.path.join(os.path.abspath(folder), "") for folder in sys.path]
    return Environment(
        python=_python_version(),
        packages=packages,
        modules={name: _hash_source(file) for name, file in own.items()},
        folders=[folder for folder in path if not folder.startswith(libraries)],
    )


@contextmanager
def require_environment(expected: Environment | None) -> Iterator[None]:
    """Check that the block imports the expected code. None checks nothing, for a worker on the caller's machine."""
    if expected is None:
        yield
        return
    _check_versions(expected)
    sys.path += expected["folders"]
    try:
        yield
    except (ImportError, AttributeError, UsageError, CodeError) as error:
        raise Error(
            f"{this_worker()} cannot load the problem's code: {str(error).rstrip('.')}. {_SHARE_CODE}"
        ) from error
    for name, wanted in expected["modules"].items():
        if (file := source_file(name)) and _hash_source(file) != wanted:
            raise Error(f"{this_worker()} has another version of the module {name}, in {file}. {_SHARE_CODE}")


def this_worker() -> str:
    """Name this worker, at the start of a sentence."""
    import platform

    return f"A worker on {platform.node()}"


def call_in_child(stage: str, function: Callable[[Any], None], argument: Any) -> None:
    """Call `function(argument)` in a process that has served no other stage, and raise what it raises.

    A worker of Dask or Beam runs several tasks in threads, which would share one core and one state of `random`. It
    also outlives a build, and would go on using a module that the user has edited since.
    """
    import loky

    # Dask's workers are daemons, which may have no children lest those outlive them. Ours watch their parent.
    multiprocessing.current_process().daemon = False
    for _ in range(2):  # When a whole machine is being shut down, the child may be the first to go.
        if getattr(_child, "stage", None) != stage:
            if hasattr(_child, "pool"):
                _child.pool.shutdown(kill_workers=True)
            _child.stage, _child.pool = stage, start_pool(1, idle_seconds=_IDLE_SECONDS)
        try:
            error = _child.pool.submit(_return_error, function, argument).result()
        except loky.BrokenProcessPool:
            _child.stage = None
            continue
        if error is not None:
            raise error
        return
    raise Error(
        f"{this_worker()} lost a task's process twice, as happens when memory runs out or native code crashes. The "
        "same command will resume from the finished parts; try fewer threads or a smaller --memory."
    )


def _return_error(function: Callable[[Any], None], argument: Any) -> Exception | None:
    """Return any exception in a form that the cluster can carry back, even without the user's classes."""
    try:
        function(argument)
    except Exception as error:
        if isinstance(error, Error | OSError):
            with suppress(Exception):
                pickle.loads(pickle.dumps(error))
                return error
        return RuntimeError(f"{this_worker()} failed:\n{traceback.format_exc()}")
    return None


def _check_versions(expected: Environment) -> None:
    if (python := _python_version()) != expected["python"]:
        raise Error(f"{this_worker()} runs Python {python}, not {expected['python']}. Give all the same version.")
    installed = {plugin.package: plugin.version for plugin in installed_plugins()}
    for package, version in expected["packages"].items():
        hint = f"Install {package}=={version} on every worker."
        if package not in installed:
            raise Error(f"{this_worker()} lacks the plugin {package}. {hint}")
        if installed[package] != version:
            raise Error(f"{this_worker()} has version {installed[package]} of {package}, not {version}. {hint}")


def _python_version() -> str:
    return "{}.{}".format(*sys.version_info)


def _hash_source(file: str) -> str:
    with open(file, "rb") as source:
        return sha256(source.read().replace(b"\r\n", b"\n"))
