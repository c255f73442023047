"""The part of `generator_utils` that names, writes, shuffles and packs shards."""

from __future__ import annotations

import logging
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from shardwright import registry
from shardwright.plugins.t2t import session
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.build.pipeline.pack import first_fit, segment_row
from shardwright.registry.errors import Error, join_truncated

log = logging.getLogger("shardwright")
UNSHUFFLED_SUFFIX = "-unshuffled"
Examples = Iterable[Any]


def sharded_name(base_name: str, shard: int, total_shards: int) -> str:
    return f"{base_name}-{shard:05d}-of-{total_shards:05d}"


def shard_filepath(fname: str, num_shards: int) -> list[str]:
    return [session.current().place(sharded_name(fname, shard, num_shards)) for shard in range(num_shards)]


def train_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    now, stem = session.current(), os.path.join(output_dir, f"{problem}-train")
    return shard_filepath(stem, now.num_shards if now.num_shards and now.owns(stem) else num_shards)


def dev_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    return shard_filepath(os.path.join(output_dir, f"{problem}-dev"), num_shards)


def test_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    return shard_filepath(os.path.join(output_dir, f"{problem}-test"), num_shards)


def combined_data_filenames(problem: str, output_dir: str, num_training_shards: int) -> list[str]:
    others = dev_data_filenames(problem, output_dir, 1) + test_data_filenames(problem, output_dir, 1)
    return train_data_filenames(problem, output_dir, num_training_shards) + others


def _shuffled_name(path: str) -> str:
    folder, file = os.path.split(path)
    return os.path.join(folder, file.replace(UNSHUFFLED_SUFFIX, ""))


def outputs_exist(filenames: Iterable[str]) -> str | None:
    return next(filter(gfile.Exists, map(_shuffled_name, filenames)), None)


def generate_files(
    generator: Examples, output_filenames: Sequence[str], max_cases: int | None = None, cycle_every_n: int = 1
) -> None:
    now = session.current()
    finished = {path: gfile.Exists(path) for path in map(_shuffled_name, output_filenames)}
    replaces = (now.staging or now.force) and all(map(now.owns, finished))
    if any(finished.values()) and not replaces:
        if missing := [path for path, exists in finished.items() if not exists]:
            raise Error(
                f"A set of shards is incomplete, without {join_truncated(missing, 3)}. Delete the rest, and run again."
            )
        log.info("Keeping %s, as they are there already.", join_truncated(finished, 2))
        return
    _write(generator, output_filenames, max_cases, cycle_every_n)


def _write(generator: Examples, paths: Sequence[str], max_cases: int | None, cycle_every_n: int = 1) -> None:
    now, examples = session.current(), iter(generator)
    most = max_cases or None
    if now.max_cases and all(map(now.owns, paths)):
        most = min(now.max_cases, most or now.max_cases)
    if registry.generate_files(examples, paths, most, cycle_every_n) == max_cases:
        # T2T takes one more before it stops, which shows where the generator is used again or draws random numbers.
        next((example for example in examples if example is not None), None)


def generate_files_distributed(
    generator: Examples,
    output_name: str,
    output_dir: str,
    num_shards: int = 1,
    max_cases: int | None = None,
    task_id: int = 0,
) -> str:
    path = session.current().place(os.path.join(output_dir, sharded_name(output_name, task_id, num_shards)))
    _write(generator, [path], max_cases)
    return path


def generate_dataset_and_shuffle(
    train_gen: Examples, train_paths: list[str], dev_gen: Examples, dev_paths: list[str], shuffle: bool = True
) -> None:
    generate_files(train_gen, train_paths)
    generate_files(dev_gen, dev_paths)
    if shuffle:
        shuffle_dataset([*train_paths, *dev_paths])


def shuffle_dataset(filenames: Sequence[str], extra_fn: Callable[[list[bytes]], Iterable[bytes]] | None = None) -> None:
    """As in T2T, a file without `-unshuffled` in its name counts as done."""
    unshuffled = [path for path in filenames if path != _shuffled_name(path)]
    due = [path for path in unshuffled if gfile.Exists(path) or not outputs_exist([path])]
    if not due:
        return
    registry.shuffle_dataset(due, session.current().seed)
    for path in due:
        # T2T's shuffle draws from `random`, and what the user's code draws after it must come out the same.
        random.shuffle([None for _ in registry.read_records(path)])
        if extra_fn:
            write_records(extra_fn(read_records(path)), path)
        storage.move(storage.normalize(path), storage.normalize(_shuffled_name(path)))


def read_records(filename: str) -> list[bytes]:
    return list(registry.read_records(filename))


def write_records(records: Iterable[bytes], out_filename: str) -> None:
    registry.write_records(records, out_filename)


def pack_examples(
    examples: Examples,
    has_inputs: bool,
    packed_length: int = 256,
    spacing: int = 2,
    queue_size: int = 10,
    chop_long_sequences: bool = False,
) -> Iterator[dict[str, list[int]]]:
    names = ["inputs", "targets"] if has_inputs else ["targets"]
    sides = ([np.array(example[name]) for name in names] for example in examples)
    for members in first_fit(sides, packed_length, spacing, chop_long_sequences and not has_inputs, queue_size):
        yield {"inputs": [0]} | {key: ids.tolist() for key, ids in segment_row(names, members, spacing).items()}
