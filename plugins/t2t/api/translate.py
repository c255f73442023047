"""`tensor2tensor.data_generators.translate`: translation datasets built from parallel corpora."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from shardwright.plugins.t2t.api import generator_utils
from shardwright.plugins.t2t.api.problem import undefined
from shardwright.plugins.t2t.api.text_problems import Samples, Text2TextProblem, read_line_pairs, text2text_txt_iterator
from shardwright.plugins.t2t.session import hash_json
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.plugins.t2t.unsupported import raise_unsupported
from shardwright.registry import DataError
from shardwright.registry.plugin_api import storage

__all__ = ["TranslateProblem", "compile_data"]
log = logging.getLogger("shardwright")
Pairs = Iterator[tuple[str, str]]


class TranslateProblem(Text2TextProblem):
    """A translation dataset. A subclass lists its corpora in `source_data_files`."""

    is_generate_per_split = True
    datatypes_to_clean: Any = None

    def source_data_files(self, dataset_split: str) -> Sequence[Any]:
        """Return a split's corpora, each as [url, (source file, target file)]."""
        raise undefined(self, "source_data_files(self, dataset_split)")

    def vocab_data_files(self) -> Sequence[Any]:
        """Return the corpora to train the vocabulary on."""
        return self.source_data_files("train")

    def generate_samples(
        self,
        data_dir: str,
        tmp_dir: str,
        dataset_split: str,
        custom_iterator: Callable[[str, str], Samples] = text2text_txt_iterator,
    ) -> Samples:
        filename = f"{self.name}-compiled-{'train' if dataset_split == 'train' else 'dev'}"
        stem = compile_data(tmp_dir, self.source_data_files(dataset_split), filename, self.datatypes_to_clean)
        return custom_iterator(f"{stem}.lang1", f"{stem}.lang2")

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        return generator_utils.generate_lines_for_vocab(tmp_dir, self.vocab_data_files())


def compile_data(tmp_dir: str, datasets: Iterable[Any], filename: str, datatypes_to_clean: Any = None) -> str:
    """Concatenate corpora into FILENAME.lang1 and FILENAME.lang2 in `tmp_dir`, and return their common prefix.

    Existing files are kept, as in T2T, unless Shardwright compiled them from different corpora.
    """
    if datatypes_to_clean:
        raise_unsupported("T2T's sentence cleaner (datatypes_to_clean)")
    datasets, stem = list(datasets), os.path.join(tmp_dir, filename)
    outputs = [storage.normalize(f"{stem}.lang{number}") for number in (1, 2)]
    stamp = storage.join(storage.normalize(tmp_dir), ".shardwright", "compiled", hash_json(filename)[:32])
    if all(map(storage.exists, outputs)) and (
        not storage.exists(stamp) or storage.read(stamp) == _fingerprint(tmp_dir, datasets)
    ):
        log.info("Using the existing %s.lang1 and .lang2.", stem)
        return stem
    storage.write(stamp, b"unfinished")
    with storage.writing(outputs[0]) as first, storage.writing(outputs[1]) as second:
        for url, names, *_ in datasets:
            for source, target in _read_pairs(tmp_dir, url, names):
                if source and target:
                    first.write(f"{source}\n".encode())
                    second.write(f"{target}\n".encode())
    storage.write(stamp, _fingerprint(tmp_dir, datasets))
    return stem


def _fingerprint(tmp_dir: str, datasets: list[Any]) -> bytes:
    patterns = [name for _, names, *_ in datasets for name in (names[3:] if names[0] == "tsv" else names)]
    files = gfile.Glob([os.path.join(tmp_dir, pattern) for pattern in patterns])
    return hash_json([repr(datasets), [gfile.Stat(file) for file in files]]).encode()


def _read_pairs(tmp_dir: str, url: str, names: Sequence[Any]) -> Pairs:
    if names[0] == "tmx":
        raise_unsupported("T2T's TMX reader")
    if names[0] == "tsv":
        return _read_tsv_pairs(tmp_dir, url, *names[1:])
    pairs = read_line_pairs(*(generator_utils.fetch_corpus_file(tmp_dir, url, name) for name in names))
    if all(name.endswith("sgm") for name in names):
        return ((_parse_segment(source), _parse_segment(target)) for source, target in pairs)
    return pairs


def _parse_segment(line: str) -> str:
    return line.partition(">")[2].removesuffix("</seg>") if line.startswith("<seg") and line.endswith("</seg>") else ""


def _read_tsv_pairs(tmp_dir: str, url: str, source_column: int, target_column: int, pattern: str) -> Pairs:
    if not gfile.Glob(os.path.join(tmp_dir, pattern)):
        generator_utils.maybe_download(tmp_dir, os.path.basename(url), url)
    if not gfile.Glob(os.path.join(tmp_dir, pattern)):
        generator_utils.extract_members(tmp_dir, generator_utils.open_archive(tmp_dir, url), pattern)
    found = gfile.Glob(os.path.join(os.path.abspath(tmp_dir), pattern))
    for path in dict.fromkeys(
        generator_utils.fetch_corpus_file(tmp_dir, url, name) for name in found
    ):  # x.gz and x are one file.
        for number, line in enumerate(gfile.lines(path), 1):
            if len(cells := line.split("\t")) > max(source_column, target_column, 1):
                yield cells[source_column].strip(), cells[target_column].strip()
            elif len(cells) > 1:
                raise DataError(
                    f"{path}, line {number}, has no column {max(source_column, target_column)} (counting from 0)."
                )
