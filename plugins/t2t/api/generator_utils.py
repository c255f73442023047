"""`tensor2tensor.data_generators.generator_utils`: helpers for shards, downloads and vocabularies."""

from __future__ import annotations

import dataclasses
import logging
import os
import random
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardwright import registry
from shardwright.plugins.t2t import session
from shardwright.plugins.t2t.api.text_encoder import SubwordTextEncoder
from shardwright.plugins.t2t.own_files import UNSHUFFLED_SUFFIX
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.problems.formats.t2t_text import sampled_lines
from shardwright.registry import DataError, Error, Source, UsageError
from shardwright.registry.plugin_api import join_truncated, pack_sequences, storage
from shardwright.registry.sources import Files, open_decompressed

__all__ = [
    "UNSHUFFLED_SUFFIX",
    "combined_data_filenames",
    "dev_data_filenames",
    "generate_dataset_and_shuffle",
    "generate_files",
    "generate_files_distributed",
    "generate_lines_for_vocab",
    "get_or_generate_tabbed_vocab",
    "get_or_generate_txt_vocab",
    "get_or_generate_vocab",
    "get_or_generate_vocab_inner",
    "gunzip_file",
    "maybe_download",
    "maybe_download_from_drive",
    "outputs_exist",
    "pack_examples",
    "read_records",
    "shard_filepath",
    "sharded_name",
    "shuffle_dataset",
    "test_data_filenames",
    "to_example",
    "train_data_filenames",
    "write_records",
]


log = logging.getLogger("shardwright")
Examples = Iterable[Any]


# Shards


def to_example(dictionary: Mapping[str, Any]) -> Any:
    """Convert a dict of values to a `tf.train.Example`."""
    return registry.to_example(dictionary)


def sharded_name(base_name: str, shard: int, total_shards: int) -> str:
    """Return the name of one shard."""
    return f"{base_name}-{shard:05d}-of-{total_shards:05d}"


def shard_filepath(fname: str, num_shards: int) -> list[str]:
    """Return the paths of all shards with the prefix `fname`."""
    return [session.current().redirect(sharded_name(fname, shard, num_shards)) for shard in range(num_shards)]


def train_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    """Return the paths of the train shards. `--num_shards` overrides the count for the problem being built."""
    current, stem = session.current(), os.path.join(output_dir, f"{problem}-train")
    return shard_filepath(stem, current.num_shards if current.num_shards and current.owns(stem) else num_shards)


def dev_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    """Return the paths of the dev shards."""
    return shard_filepath(os.path.join(output_dir, f"{problem}-dev"), num_shards)


def test_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    """Return the paths of the test shards."""
    return shard_filepath(os.path.join(output_dir, f"{problem}-test"), num_shards)


def combined_data_filenames(problem: str, output_dir: str, num_training_shards: int) -> list[str]:
    """Return the paths of the train shards, one dev shard and one test shard."""
    others = dev_data_filenames(problem, output_dir, 1) + test_data_filenames(problem, output_dir, 1)
    return train_data_filenames(problem, output_dir, num_training_shards) + others


def _shuffled_name(path: str) -> str:
    folder, file = os.path.split(path)
    return os.path.join(folder, file.replace(UNSHUFFLED_SUFFIX, ""))


def outputs_exist(filenames: Iterable[str]) -> str | None:
    """Return the first of these shards that exists under its final name, or None."""
    return next(filter(gfile.Exists, map(_shuffled_name, filenames)), None)


def generate_files(
    generator: Examples, output_filenames: Sequence[str], max_cases: int | None = None, cycle_every_n: int = 1
) -> None:
    """Write examples to shards in turn. A complete set of existing shards is kept."""
    current = session.current()
    finished = {path: gfile.Exists(path) for path in map(_shuffled_name, output_filenames)}
    replaces = (current.staging or current.force) and all(map(current.owns, finished))
    if any(finished.values()) and not replaces:
        if missing := [path for path, exists in finished.items() if not exists]:
            raise Error(
                f"A set of shards is incomplete: missing {join_truncated(missing, 3)}. Delete the others and run again."
            )
        log.info("Keeping existing shards: %s.", join_truncated(finished, 2))
        return
    _write(generator, output_filenames, max_cases, cycle_every_n)


def _write(generator: Examples, paths: Sequence[str], max_cases: int | None, cycle_every_n: int = 1) -> None:
    current, examples = session.current(), iter(generator)
    limit = max_cases or None
    if current.max_cases and all(map(current.owns, paths)):
        limit = min(current.max_cases, limit or current.max_cases)
    if registry.generate_files(examples, paths, limit, cycle_every_n) == max_cases:
        # T2T consumes one extra example, which matters if the generator is reused or draws random numbers.
        next((example for example in examples if example is not None), None)


def generate_files_distributed(
    generator: Examples,
    output_name: str,
    output_dir: str,
    num_shards: int = 1,
    max_cases: int | None = None,
    task_id: int = 0,
) -> str:
    """Write one task's shard and return its path."""
    path = session.current().redirect(os.path.join(output_dir, sharded_name(output_name, task_id, num_shards)))
    _write(generator, [path], max_cases)
    return path


def generate_dataset_and_shuffle(
    train_gen: Examples, train_paths: list[str], dev_gen: Examples, dev_paths: list[str], shuffle: bool = True
) -> None:
    """Write the train and dev shards, then shuffle them."""
    generate_files(train_gen, train_paths)
    generate_files(dev_gen, dev_paths)
    if shuffle:
        shuffle_dataset([*train_paths, *dev_paths])


def shuffle_dataset(filenames: Sequence[str], extra_fn: Callable[[list[bytes]], Iterable[bytes]] | None = None) -> None:
    """Shuffle each shard and give it its final name. As in T2T, names without `-unshuffled` are skipped."""
    unshuffled = [path for path in filenames if path != _shuffled_name(path)]
    pending = [path for path in unshuffled if gfile.Exists(path) or not outputs_exist([path])]
    if not pending:
        return
    registry.shuffle_dataset(pending, session.current().seed)
    for path in pending:
        # Advance `random` as T2T's shuffle does, so that user code gets the same numbers afterwards.
        random.shuffle([None for _ in registry.read_records(path)])
        if extra_fn:
            write_records(extra_fn(read_records(path)), path)
        storage.move(storage.normalize(path), storage.normalize(_shuffled_name(path)))


def read_records(filename: str) -> list[bytes]:
    """Read all records of a TFRecord file."""
    return list(registry.read_records(filename))


def write_records(records: Iterable[bytes], out_filename: str) -> None:
    """Write records to a TFRecord file."""
    registry.write_records(records, out_filename)


def pack_examples(
    examples: Examples,
    has_inputs: bool,
    packed_length: int = 256,
    spacing: int = 2,
    queue_size: int = 10,
    chop_long_sequences: bool = False,
) -> Iterator[dict[str, list[int]]]:
    """Pack several examples into each row, adding segmentation and position features."""
    names = ["inputs", "targets"] if has_inputs else ["targets"]
    cut_long = chop_long_sequences and not has_inputs
    for row in pack_sequences(examples, names, packed_length, spacing=spacing, cut_long=cut_long, open_rows=queue_size):
        yield {"inputs": [0]} | {key: ids.tolist() for key, ids in row.items()}


# Downloads


def _fetch(directory: str, source: Source) -> Files:
    current = session.current()
    fetcher = dataclasses.replace(current.fetcher, tmp_dir=directory)
    return fetcher.fetch({"file": source}, dataset=current.name or "maybe_download")["file"]


def maybe_download(directory: str, filename: str, uri: str) -> str:
    """Download `uri` into `directory` unless the file exists, and return its path."""
    path = os.path.join(directory, filename)
    if gfile.Exists(path):
        return path
    folder, name = os.path.split(path)
    source = Source(filename=name, mirrors=[uri])
    if storage.is_remote(storage.normalize(folder)):
        gfile.Copy(_fetch(storage.tmp_dir(session.current().fetcher.tmp_dir), source).path, path)
    else:
        _fetch(storage.normalize(folder), source)
    return path


def maybe_download_from_drive(directory: str, filename: str, url: str) -> str:
    """Download from Google Drive. `maybe_download` handles those links too."""
    return maybe_download(directory, filename, url)


def gunzip_file(gz_path: str, new_path: str) -> None:
    """Decompress a file, unless `new_path` exists."""
    if not gfile.Exists(new_path):
        with open_decompressed(gz_path) as compressed, storage.writing(storage.normalize(new_path)) as plain:
            shutil.copyfileobj(compressed, plain)


def open_archive(tmp_dir: str, url: str) -> Files:
    """Download an archive into `tmp_dir` if needed, and open it."""
    return _fetch(tmp_dir, Source(path=maybe_download(tmp_dir, os.path.basename(url), url)))


def extract_members(tmp_dir: str, archive: Files, pattern: str) -> None:
    """Extract the members that match `pattern` into `tmp_dir`, keeping existing files."""
    for name, member in archive.streams(pattern):
        try:
            Source(filename=str(name))  # Accepts only names that stay inside tmp_dir on every platform.
        except UsageError:
            raise DataError(
                f"{archive.path} has a member {str(name)!r} that would be extracted outside {tmp_dir}."
            ) from None
        if not os.path.exists(target := os.path.join(tmp_dir, name)):
            with storage.writing(storage.normalize(target), durable=False) as file:
                shutil.copyfileobj(member, file)


def fetch_corpus_file(tmp_dir: str, url: str, name: str) -> str:
    """Download, extract and decompress a corpus file as needed, and return its path.

    If the file is already extracted, the archive is not needed and `url` may be a dummy.
    """
    path = os.path.join(tmp_dir, name)
    plain = path.removesuffix(".gz")
    if not gfile.Exists(plain) and not gfile.Exists(path):
        archive = os.path.join(tmp_dir, os.path.basename(url))
        if not (storage.is_remote(url) or os.path.isfile(url) or os.path.isfile(archive)):
            raise DataError(f"There is no file {path}, and {url!r} is not an archive to extract it from.")
        maybe_download(tmp_dir, os.path.basename(url), url)
        if not gfile.Exists(path):  # The download may be the file itself.
            extract_members(tmp_dir, open_archive(tmp_dir, url), name)
    gunzip_file(path, plain)
    return plain


# Vocabularies


def get_or_generate_vocab_inner(
    data_dir: str | None,
    vocab_filename: str | None,
    vocab_size: int,
    generator: Iterable[str],
    max_subtoken_length: int | None = None,
    reserved_tokens: Sequence[str] | None = None,
) -> SubwordTextEncoder:
    """Load a subword vocabulary, or train it on `generator` and save it.

    It takes no lock, because a user's `generator` may ask for the same file.
    """
    path = os.path.join(data_dir, vocab_filename) if data_dir and vocab_filename else None
    if path and gfile.Exists(path):
        return SubwordTextEncoder(path)
    encoder = SubwordTextEncoder.build_from_generator(generator, vocab_size, max_subtoken_length, reserved_tokens)
    if path:
        encoder.store_to_file(path)
    return encoder


def get_or_generate_vocab(
    data_dir: str,
    tmp_dir: str,
    vocab_filename: str,
    vocab_size: int,
    sources: Iterable[Any],
    file_byte_budget: float = 1e6,
    max_subtoken_length: int | None = None,
) -> SubwordTextEncoder:
    """Load a subword vocabulary, or train it on a sample of each corpus in `sources`."""
    lines = generate_lines_for_vocab(tmp_dir, sources, file_byte_budget)
    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, lines, max_subtoken_length)


def generate_lines_for_vocab(tmp_dir: str, sources: Iterable[Any], file_byte_budget: float = 1e6) -> Iterator[str]:
    """Yield about `file_byte_budget` characters of evenly spaced lines from each corpus file."""
    for url, names, *_ in sources:
        for name in names:
            path = fetch_corpus_file(tmp_dir, url, name)
            yield from sampled_lines(gfile.lines(path), gfile.Stat(path).length, file_byte_budget)


def get_or_generate_tabbed_vocab(
    data_dir: str, tmp_dir: str, source_filename: str, index: int, vocab_filename: str, vocab_size: int
) -> SubwordTextEncoder:
    """Load a subword vocabulary, or train it on one column of a tab-separated file."""
    lines = map(str.strip, gfile.lines(os.path.join(tmp_dir, source_filename)))
    texts = (line.split("\t", 1)[index].strip() for line in lines if "\t" in line)
    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, texts)


def get_or_generate_txt_vocab(
    data_dir: str, vocab_filename: str, vocab_size: int, filepatterns: str | Iterable[str]
) -> SubwordTextEncoder:
    """Load a subword vocabulary, or train it on the lines of text files."""
    texts = (line.strip() for path in gfile.Glob(filepatterns) for line in gfile.lines(path))
    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, texts)
