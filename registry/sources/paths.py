"""Glob patterns, and finding the files that a source's paths name.

Patterns support `*`, `**`, `?`, `[]` and `{a,b}`. As in a shell, no wildcard matches a leading dot. wcmatch does the
matching; the walk is here because it must also list fsspec URLs.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from shardwright.registry import storage
from shardwright.registry.errors import DownloadError, UsageError, did_you_mean

_BRACES = re.compile(r"\{[^{}]*,[^{}]*\}")
_MAX_CHOICES = 10_000


def find(paths: Sequence[str]) -> tuple[dict[str, str], bool]:
    """Return the matching locations by relative name, and whether they are a single file that was named directly.

    The paths keep their order, and the files of each are sorted.
    """
    locations = [storage.normalize(path) for path in paths]
    if len({location.partition("://")[0] if storage.is_remote(location) else "" for location in locations}) > 1:
        raise UsageError(f"The paths of one source must be on one file system, unlike {', '.join(paths)}.")
    roots: list[str] = []
    files: list[str] = []
    for location in locations:
        root, found = _expand(location)
        if not found:
            raise DownloadError(_describe_no_match(location))
        roots.append(root)
        files += sorted(found, key=_with_slashes)
    shared = os.path.commonprefix([_with_slashes(root).rstrip("/") + "/" for root in roots])  # noqa: RUF071 (cut below)
    start = shared.rfind("/") + 1
    return {_with_slashes(file[start:]): file for file in files}, len(files) == 1 and files == locations


def _expand(location: str) -> tuple[str, set[str]]:
    """Return the folder that names are relative to, and the matching files."""
    if storage.is_folder(location):
        return location, set(_walk(location, ["**"]))
    if storage.exists(location):
        return _parent(location), {location}
    root = _parent(location)
    # A folder that exists is meant literally, even with a `[` in its name.
    while (is_pattern(root) or "{" in root) and not storage.is_folder(root) and root != _parent(root):
        root = _parent(root)
    pattern = _with_slashes(location[len(root) :]).lstrip("/")
    return root, {file for choice in _expand_braces(pattern) for file in _walk(root, choice.split("/"))}


def _walk(folder: str, parts: list[str], above: tuple[str, ...] = ()) -> Iterator[str]:
    part, rest = parts[0], parts[1:]
    if part == "**":
        real = folder if storage.is_remote(folder) else os.path.realpath(folder)
        if real in above:  # A link back to a folder that is being walked.
            return
        above = (*above, real)
        if rest:
            yield from _walk(folder, rest)
    matches = matcher(part)
    prefix = storage.join(folder, "")
    for name, is_folder in _children(folder):
        if not matches(name):
            continue
        if not is_folder:
            if not rest:
                yield prefix + name
        elif part == "**":
            yield from _walk(prefix + name, parts, above)
        elif rest:
            yield from _walk(prefix + name, rest)


def _children(folder: str) -> list[tuple[str, bool]]:
    if storage.is_remote(folder):
        return [(name, size is None) for name, size in storage.listing(folder).items()]
    try:
        with os.scandir(folder) as entries:
            return [(entry.name, entry.is_dir()) for entry in entries]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _describe_no_match(location: str) -> str:
    if storage.is_folder(location):
        return f"The folder {location} holds no files (hidden ones do not count)."
    near = did_you_mean(storage.basename(location), [name for name, _ in _children(_parent(location))[:2000]])
    return (f"No file matches {location}." if is_pattern(location) else f"{location} does not exist.") + near


def _parent(location: str) -> str:
    if not storage.is_remote(location):
        return os.path.dirname(location)
    return location.rpartition("/")[0] if "/" in location.partition("://")[2] else location


def _with_slashes(location: str) -> str:
    return location.replace(os.sep, "/")


def is_pattern(text: str) -> bool:
    """Return whether the text contains glob syntax."""
    return re.search(r"[*?\[]", text) is not None or _BRACES.search(text) is not None


def _expand_braces(pattern: str) -> list[str]:
    if not _BRACES.search(pattern):
        return [pattern]
    import bracex

    try:  # Escaped, because `\`, `${` and `{1..3}` are plain text in our patterns.
        return bracex.expand(re.sub(r"[\\$.]", r"\\\g<0>", pattern), limit=_MAX_CHOICES)
    except bracex.ExpansionLimitException:
        raise UsageError(f"The pattern {pattern!r} has too many {{a,b}} choices. Use * or [] instead.") from None


def clean(name: str) -> str:
    """Strip any leading `./` from a member's name."""
    while name.startswith("./"):
        name = name[2:].lstrip("/")
    return name


@lru_cache(maxsize=256)
def matcher(pattern: str | None) -> Callable[[str], object]:
    """Compile a pattern to a predicate on whole names. None matches all; a pattern also matches itself literally."""
    if pattern is None:
        return lambda name: True
    from wcmatch import glob

    choices = [clean(choice).replace("\\", "\\\\") for choice in _expand_braces(pattern)]  # A backslash is literal.
    regexes, _ = glob.translate(choices, flags=glob.GLOBSTAR | glob.FORCEUNIX, limit=0)
    return re.compile("|".join([*regexes, re.escape(clean(pattern))])).fullmatch
