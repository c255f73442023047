"""Plain functions for scripts that name their own files. They write no manifest."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.build.batching import batch_examples
from shardwright.registry.build.settings import DEFAULT_SEED, Settings
from shardwright.registry.errors import UsageError
from shardwright.registry.features import Batch
from shardwright.registry.features.batch import BadValue, locate_bad_value
from shardwright.registry.records.columns import Binaries, Column, Kind
from shardwright.registry.records.compression import compression_by_content, compression_by_name
from shardwright.registry.records.framing import HEADER, frame
from shardwright.registry.records.reader import read_blocks
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.records.shuffle import Keyed, in_key_order, shuffle_keys
from shardwright.registry.records.values import KINDS, ItemType, Values, as_list, flatten, join_types
from shardwright.registry.records.writer import write_framed

Paths = storage.Location | Sequence[storage.Location]


def generate_files(
    generator: Iterable[Any], filenames: Paths, max_cases: int | None = None, cycle_every_n: int = 1
) -> int:
    """Write a generator's dicts round robin to TFRecord files, `cycle_every_n` in a row to each, and count them.

    Each feature gets one type over all examples, so no file appears before the generator has ended. A name in .gz is
    GZIP, and in .zz ZLIB. A `max_cases` of 0 or None is no limit.
    """
    locations = _check_filenames(filenames)
    if cycle_every_n < 1 or (max_cases or 0) < 0:
        raise UsageError("cycle_every_n must be 1 or more, and max_cases 0 or more.")
    scratch = _scratch_folder(locations[0])
    with tempfile.TemporaryFile(dir=scratch) as raw, tempfile.TemporaryFile(dir=scratch) as assigned:
        types: dict[str, ItemType] = {}
        held, count = [], 0
        offsets: list[list[int]] = [[] for _ in locations]
        try:
            for batch, _ in batch_examples(generator, max_cases or None):
                batch = batch[: max_cases - count] if max_cases else batch
                for name, values in batch.columns.items():
                    types[name] = locate_bad_value(name, values, partial(_type_after, types.get(name, "empty")))
                held.append((count, _put(raw, batch)))
                count += len(batch)
            total = count
            for count, offset in held:
                records = _encode(_get(raw, offset), types)
                owners = np.arange(count, count + len(records)) // cycle_every_n % len(locations)
                for owner in np.unique(owners).tolist():
                    offsets[owner].append(_put(assigned, records.filter(owners == owner)))
        except BadValue as error:
            raise error.located(f"the generator for {locations[0]}", count + error.row) from error.__cause__
        for location, own in zip(locations, offsets, strict=True):
            write_framed((_get(assigned, offset) for offset in own), location, compression_by_name(location))
    return total


def shuffle_dataset(filenames: Paths, seed: int = DEFAULT_SEED, memory: int | str | None = None) -> None:
    """Shuffle the records within each file, in place and in bounded memory. A file keeps its compression."""
    buffer_size = Settings(memory=memory, workers=1).buffer_size()
    for number, location in enumerate(_check_filenames(filenames)):
        if not storage.exists(location):
            raise UsageError(f"There is no file {location} to shuffle.")
        compression = compression_by_content(storage.read(location, 0, HEADER))
        shuffled = in_key_order(_read_with_keys(location, seed, str(number)), buffer_size, _scratch_folder(location))
        write_framed(shuffled, location, compression)


def _read_with_keys(location: str, seed: int, stream: str) -> Iterator[Keyed]:
    count = 0
    for block in read_blocks(location):
        keys = shuffle_keys(seed, stream, np.arange(count, count + len(block.records)))
        yield Keyed(keys, frame(pa.array(block.records, pa.large_binary())))
        count += len(block.records)


def _encode(batch: Batch, types: dict[str, ItemType]) -> Binaries:
    columns = {
        name: locate_bad_value(name, values, partial(_column, KINDS[types[name]]))
        for name, values in batch.columns.items()
    }
    return frame(serialize_batch(columns, len(batch)))


def _type_after(before: ItemType, values: Values) -> ItemType:
    return join_types(before, flatten([value for value in as_list(values) if value is not None]).item_type)


def _column(kind: Kind, values: Values) -> Column:
    """Make a column, with a null for each example that lacks the key."""
    values = as_list(values)
    missing = np.array([value is None for value in values])
    present = flatten([value for value in values if value is not None]).column(kind)
    return present.take(pa.array(np.cumsum(~missing) - 1, mask=missing)) if missing.any() else present


def _put(file: IO[bytes], value: Any) -> int:
    offset = file.seek(0, os.SEEK_END)
    pickle.dump(value, file, 5)
    return offset


def _get(file: IO[bytes], offset: int) -> Any:
    file.seek(offset)
    return pickle.load(file)


def _check_filenames(filenames: Paths) -> list[str]:
    locations = list(map(storage.normalize, [filenames] if isinstance(filenames, str | os.PathLike) else filenames))
    if not locations or len(set(locations)) < len(locations):
        raise UsageError("Give one or more file names, each once.")
    return locations


def _scratch_folder(location: str) -> str:
    """Use the output's folder, since the system's temporary folder may be small, or in memory."""
    folder = storage.tmp_dir() if storage.is_remote(location) else os.path.dirname(location)
    os.makedirs(folder, exist_ok=True)
    return folder
