"""The context that a problem's methods get."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, TypeVar

from shardwright.registry import storage
from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.sources import Files
from shardwright.registry.vocab import Encoder, Vocab

if TYPE_CHECKING:
    from shardwright.registry.dataset.dataset import Dataset

T = TypeVar("T")


class AddedFile:
    """The content of a file that a problem adds to its build. It waits in a temporary file until it is staged."""

    def __init__(self, content: IO[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        shutil.copyfileobj(content, self._file)

    def save(self, location: str) -> None:
        """Write the content to a location."""
        self._file.seek(0)
        with storage.writing(location) as target:
            shutil.copyfileobj(self._file, target)


@dataclass(frozen=True)
class Context:
    """What a build gives to a problem's methods: its sources, its vocabularies and the part to generate."""

    files: Mapping[str, Files]  # Each source by name, fetched and checked.
    encoder: Callable[[Vocab], Encoder]  # For a feature's vocabulary that is a file, or is trained on vocab_text.
    name: str  # The stem of the build's files.
    data_dir: str
    tmp_dir: str
    seed: int
    workers: int  # How many processes `write_shards` may start.
    part: Any = None  # In `generator`: one of the values that `parts` returned.
    vocab: Vocab | None = None  # In `vocab_text`: the vocabulary that is being trained.
    skipped: Counter[str] = field(default_factory=Counter)
    filter_keys: tuple[str, ...] = ()  # The values that filters look at. Yield them, even if they are not stored.
    incremental: bool = False  # Whether each part makes a shard, which a rerun keeps if the part is unchanged.
    _cache: Callable[..., Any] | None = None  # None in a task.
    _added_files: dict[str, AddedFile] | None = None  # By file name. None in a task, which a resumed build may skip.
    datasets: Mapping[str, Dataset] = field(default_factory=dict)  # Each `Source(dataset=...)` by name, opened.

    def skip(self, reason: str, count: int = 1) -> None:
        """Count examples that are left out. The totals go into the manifest, so keep the reasons few and fixed."""
        if count:
            self.skipped[reason] += int(count)

    def cached(self, key: Any, compute: Callable[[Context], T], part: Any = None) -> T:
        """Return `compute(context)`, which an incremental build or a job array keeps from one run for the next.

        `key` and `part` are JSON values, and the result must pickle. It is computed again when the code or the options
        change, or the files that `part` names; if that names none, when any source does. A generator's is never kept.
        """
        result: T = self._cache(self, key, compute, part) if self._cache else compute(self)
        return result

    def add_file(self, suffix: str, content: bytes | IO[bytes]) -> str:
        """Add the file NAME.`suffix` to the build, and return the location that it will have once that is published.

        Call it in `describe`, or in `parts` with a suffix that begins with the split's name and a dot.
        """
        from shardwright.registry.dataset.layout import KEPT_SUFFIX, MANIFEST_SUFFIX  # `list` does without it.

        if self._added_files is None:
            raise UsageError(f"{self.name} cannot add a file from a generator. Call add_file in `describe` or `parts`.")
        is_plain = isinstance(suffix, str) and re.fullmatch(r"\w[\w.-]{0,59}", suffix)
        if not is_plain or f".{suffix}".endswith((MANIFEST_SUFFIX, KEPT_SUFFIX, storage.INCOMPLETE)):
            raise UsageError(f"{short_repr(suffix)} cannot end the name of a build's file. Use one like 'notes.txt'.")
        name = f"{self.name}.{suffix}"
        self._added_files[name] = AddedFile(io.BytesIO(content) if isinstance(content, bytes) else content)
        return storage.join(self.data_dir, name)
