"""What a caller may ask of a build."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.registry._util.units import MB, parse_size
from shardwright.registry.errors import UsageError, did_you_mean, short_repr, whole_number
from shardwright.registry.records.compression import Compression
from shardwright.registry.sources import Fetcher
from shardwright.registry.storage import Location

DEFAULT_SEED = 429459
_COUNTS = ("workers", "shards", "max_cases", "max_length", "pack", "pack_examples", "ngram", "num_tasks")
_FLAGS = ("shuffle", "dedupe", "raw_ids", "incremental", "offline", "trust_local", "check", "force", "prepare")
OVERLONG_CHOICES = ("error", "drop", "truncate")
_PROCESS_SIZE = 160 * MB  # Python, its libraries and one batch on its way through.


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a caller asks of a build: the keyword arguments of `generate_data`.

    None leaves a choice to the problem or the environment.
    """

    data_dir: Location | None = None
    tmp_dir: Location | None = None
    name: str | None = None  # The stem of the files.
    splits: Sequence[str] | None = None

    # These shape the records.
    seed: int = DEFAULT_SEED
    shuffle: bool | None = None
    compression: Compression | None = None
    shards: int | None = None  # Of the train split.
    shard_size: int | str | None = None
    max_cases: int | None = None
    max_length: int | None = None
    dedupe: bool = False
    dedupe_key: Sequence[str] = ()
    near_dedupe: Sequence[str] = ()
    similarity: float | None = None  # For `near_dedupe`.
    decontaminate: Location | Sequence[Location] = ()
    ngram: int | None = None  # For `decontaminate`.
    pack: int | None = None
    pack_examples: int | None = None
    overlong: str = "error"  # What becomes of an example of more than `pack_examples` ids.
    raw_ids: bool = False
    holdout: Mapping[str, float] | float | None = None  # A number alone is the share of dev.
    holdout_key: str | None = None
    incremental: bool = False

    offline: bool | None = None
    mirror: Location | None = None
    trust_local: bool | None = None
    check: bool = False
    force: bool = False

    # These change how the work is done, and never its result.
    workers: int | None = None
    memory: int | str | None = None
    runner: Any = "local"
    scheduler: Any = None  # For the runner: where its cluster is.
    runner_args: Sequence[str] = ()  # For the runner: flags of its own.
    prepare: bool = False  # The first step of a job array.
    task_id: int | None = None
    num_tasks: int | None = None

    @classmethod
    def of(cls, **given: Any) -> Settings:
        """Make settings from keyword arguments, with a hint for an unknown one."""
        known = [field.name for field in dataclasses.fields(cls)]
        if name := next((name for name in given if name not in known), None):
            raise UsageError(
                f"A build has no setting {name!r}.{did_you_mean(name, known)} A problem's options go to `get`."
            )
        return cls(**given)

    def __post_init__(self) -> None:
        fields = vars(self)
        fields["seed"] = whole_number("seed", self.seed, least=0)
        fields |= {name: whole_number(name, fields[name], least=1) for name in _COUNTS if fields[name] is not None}
        fields |= {name: parse_size(fields[name]) for name in ("shard_size", "memory") if fields[name] is not None}
        fields["task_id"] = None if self.task_id in (None, -1) else whole_number("task_id", self.task_id, least=0)
        fields |= {name: check_flag(name, fields[name]) for name in _FLAGS}
        fields |= {
            name: _as_words(name, fields[name]) for name in ("splits", "runner_args") if fields[name] is not None
        }
        fields |= {name: _as_words(name, fields[name] or ()) for name in ("dedupe_key", "near_dedupe")}
        for name in ("name", "holdout_key"):
            check_text(name, fields[name])
        for name in ("data_dir", "tmp_dir", "mirror"):
            if not isinstance(fields[name], str | os.PathLike | None):
                raise UsageError(f"{name} must be a path or a URL, not {short_repr(fields[name])}.")
        if self.compression not in (None, "gzip", "zlib"):
            raise UsageError(f'compression is "gzip", "zlib" or None, not {self.compression!r}.')
        if (self.task_id is None) != (self.num_tasks is None) or (self.task_id or 0) >= (self.num_tasks or 1):
            raise UsageError("A task of a job array needs --num-tasks N and a --task-id from 0 to N - 1.")
        if self.prepare and self.num_tasks:
            raise UsageError("--prepare is a step of its own, before the tasks.")
        if self.similarity is not None and not self.near_dedupe:
            raise UsageError("--similarity needs --near-dedupe FEATURE.")
        if self.ngram and not self.decontaminate:
            raise UsageError("--ngram needs --decontaminate PATH.")
        if self.shards and self.shard_size:
            raise UsageError("Give the number of shards or their size, not both.")
        if self.incremental and (self.shards or self.shard_size):
            raise UsageError(
                "--incremental makes a shard of each part, so that a new file leaves the others as they are. "
                f"Omit {'--shards' if self.shards else '--shard-size'}."
            )
        if self.incremental and self.max_cases:
            raise UsageError(
                "--incremental cannot take --max-cases: which examples come first depends on all files. "
                "Omit one, or read a slice such as train[:1000]."
            )
        if self.pack and self.pack_examples:
            raise UsageError("Give --pack, which cuts texts, or --pack-examples, which keeps them whole; not both.")
        if self.overlong not in OVERLONG_CHOICES:
            raise UsageError(f'overlong is "error", "drop" or "truncate", not {short_repr(self.overlong)}.')
        if self.overlong != "error" and not self.pack_examples:
            raise UsageError("--overlong needs --pack-examples N. To drop long examples otherwise, use --max-length N.")

    @property
    def fetcher(self) -> Fetcher:
        """A fetcher with these settings' tmp_dir, mirror and offline mode."""
        return Fetcher(self.tmp_dir, self.offline, self.mirror, self.trust_local)

    def worker_count(self) -> int:
        """Return `workers`, or else the number of usable cores, limited to as many as fit in `memory`."""
        if self.workers:
            return self.workers
        import loky

        cores: int = loky.cpu_count()  # It heeds the CPU affinity and a container's quota.
        return max(1, min(cores, int(self.memory) // (_PROCESS_SIZE + 64 * MB))) if self.memory else cores

    def buffer_size(self) -> int:
        """Return how many bytes of records one worker may hold. Sorting them takes up to four times as much."""
        share = int(self.memory) // self.worker_count() if self.memory else 512 * MB
        return max(share - _PROCESS_SIZE, share // 8) // 4


def check_flag(name: str, value: Any) -> bool | None:
    """Return a switch as a bool, or None if it is not set. Text is refused, since "false" would count as true."""
    if value is None:
        return None
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise UsageError(f"{name} must be True or False, not {short_repr(value)}.")
    return bool(value)


def check_text(name: str, value: Any) -> None:
    """Raise unless a value is a string or None."""
    if not isinstance(value, str | None):
        raise UsageError(f"{name} must be a string, not {short_repr(value)}.")


def _as_words(name: str, value: Any) -> tuple[str, ...]:
    words = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(word, str) for word in words):
        raise UsageError(f"{name} must be a list of strings, not {short_repr(value)}.")
    return words
