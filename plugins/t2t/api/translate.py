"""`tensor2tensor.data_generators.translate`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from shardwright.plugins.t2t.api import downloads, generator_utils
from shardwright.plugins.t2t.api.problem import undefined
from shardwright.plugins.t2t.api.text_files import line_pairs, text2text_txt_iterator
from shardwright.plugins.t2t.api.text_problems import Samples, Text2TextProblem
from shardwright.plugins.t2t.lacking import refuse
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.errors import DataError

__all__ = ["TranslateProblem", "compile_data"]
log = logging.getLogger("shardwright")
Pairs = Iterator[tuple[str, str]]


class TranslateProblem(Text2TextProblem):
    is_generate_per_split = True
    datatypes_to_clean: Any = None

    def source_data_files(self, dataset_split: str) -> Sequence[Any]:
        raise undefined(self, "source_data_files(self, dataset_split)")

    def vocab_data_files(self) -> Sequence[Any]:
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
    """Two files that are there are kept, as in T2T, unless we compiled them from other corpora."""
    if datatypes_to_clean:
        refuse("T2T's sentence cleaner (datatypes_to_clean)")
    datasets, stem = list(datasets), os.path.join(tmp_dir, filename)
    sides = [storage.normalize(f"{stem}.lang{number}") for number in (1, 2)]
    note = storage.join(storage.normalize(tmp_dir), ".shardwright", "compiled", json_sha256(filename)[:32])
    if all(map(storage.exists, sides)) and (
        not storage.exists(note) or storage.read(note) == _state(tmp_dir, datasets)
    ):
        log.info("Using %s.lang1 and .lang2, which are there already.", stem)
        return stem
    storage.write(note, b"unfinished")
    with storage.writing(sides[0]) as first, storage.writing(sides[1]) as second:
        for url, names, *_ in datasets:
            for source, target in _pairs(tmp_dir, url, names):
                if source and target:
                    first.write(f"{source}\n".encode())
                    second.write(f"{target}\n".encode())
    storage.write(note, _state(tmp_dir, datasets))
    return stem


def _state(tmp_dir: str, datasets: list[Any]) -> bytes:
    patterns = [name for _, names, *_ in datasets for name in (names[3:] if names[0] == "tsv" else names)]
    files = gfile.Glob([os.path.join(tmp_dir, pattern) for pattern in patterns])
    return json_sha256([repr(datasets), [gfile.Stat(file) for file in files]]).encode()


def _pairs(tmp_dir: str, url: str, names: Sequence[Any]) -> Pairs:
    if names[0] == "tmx":
        refuse("T2T's reader of TMX files")
    if names[0] == "tsv":
        return _tsv_pairs(tmp_dir, url, *names[1:])
    pairs = line_pairs(*(downloads.corpus_file(tmp_dir, url, name) for name in names))
    if all(name.endswith("sgm") for name in names):
        return ((_segment(source), _segment(target)) for source, target in pairs)
    return pairs


def _segment(line: str) -> str:
    return line.partition(">")[2].removesuffix("</seg>") if line.startswith("<seg") and line.endswith("</seg>") else ""


def _tsv_pairs(tmp_dir: str, url: str, source_column: int, target_column: int, pattern: str) -> Pairs:
    if not gfile.Glob(os.path.join(tmp_dir, pattern)):
        downloads.maybe_download(tmp_dir, os.path.basename(url), url)
    if not gfile.Glob(os.path.join(tmp_dir, pattern)):
        downloads.unpack_into(tmp_dir, downloads.archive_in(tmp_dir, url), pattern)
    found = gfile.Glob(os.path.join(os.path.abspath(tmp_dir), pattern))
    for path in dict.fromkeys(downloads.corpus_file(tmp_dir, url, name) for name in found):  # x.gz and x are one file.
        for number, line in enumerate(gfile.lines(path), 1):
            if len(cells := line.split("\t")) > max(source_column, target_column, 1):
                yield cells[source_column].strip(), cells[target_column].strip()
            elif len(cells) > 1:
                raise DataError(f"{path}, line {number}, has no column {max(source_column, target_column)} (from 0).")
