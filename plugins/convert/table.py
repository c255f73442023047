"""Formats whose files are rows of named columns. A subclass only reads them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, BinaryIO

from shardwright.plugins.convert import pictures
from shardwright.plugins.convert.casting import to_guessed
from shardwright.plugins.convert.cells import Cells
from shardwright.plugins.convert.converter import Converter
from shardwright.plugins.convert.image_paths import ImagePaths
from shardwright.plugins.convert.inputs import Fetched, Input, listed
from shardwright.plugins.convert.rejects import BAD_ROW, Rejects
from shardwright.plugins.convert.rows import Rows
from shardwright.plugins.convert.rules import Rules, without_faults
from shardwright.plugins.convert.survey import Findings, Survey
from shardwright.plugins.convert.text_files import open_text
from shardwright.registry import (
    Batch,
    Bytes,
    Context,
    DataError,
    Examples,
    Feature,
    Source,
    Subwords,
    Text,
    UsageError,
    storage,
)
from shardwright.registry._util.progress import progress
from shardwright.registry.sources.streams import Chunks
from shardwright.registry.vocab import Vocab, vocab_for_file

_IMAGES_AT_ONCE = 16
_MOST_THREADS = 8


class Table(Converter):
    columns: list[str] = []
    label: list[str] = []
    tokenize: list[str] = []
    vocab_size: int = 2**15
    vocab: str | dict[str, str] = {}  # A file for all tokenized columns, or one for each; the key "" is for the rest.
    types: dict[str, str] = {}
    missing: list[str] = []
    image_dir: str | None = None
    resize: str | int | None = None

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        """A unit's rows, from its beginning or from the `end` of some of them."""
        raise NotImplementedError

    def open(self, one: Input, fetched: Fetched) -> AbstractContextManager[BinaryIO]:
        return one.open(fetched)

    def units(self, inputs: list[Input]) -> list[list[Input]]:
        """The files that are read together."""
        return [[one] for one in inputs]

    def rules(self, inputs: list[Input]) -> Rules:
        tokenized = list(dict.fromkeys([*listed(self.tokenize), *filter(None, self._vocab_files)]))
        if not tokenized and (self._vocab_files or self.vocab_size != Table.vocab_size):
            raise UsageError("A vocabulary needs a column to encode. Name it with --tokenize COLUMN.")
        picked, labels = listed(self.columns), listed(self.label)
        return Rules(picked, labels, tokenized, dict(self.types), listed(self.missing), self.holdout_key)

    @property
    def sources(self) -> dict[str, Source]:
        """Vocabularies count too, so that a rerun notices when one has changed."""
        files = sorted(set(self._vocab_files.values()) - {"bytes"})
        return super().sources | {f"vocabulary {number}": Source(path=file) for number, file in enumerate(files, 1)}

    def linked_sources(self, context: Context) -> dict[str, Source]:
        rules, found = self.rules(self._build.inputs), set()
        names = [name for name in self.types if rules.dtype(name) == "image" and rules.is_read(name)]
        if not names:
            return {}
        for unit in self.units(self._build.inputs):
            paths = ImagePaths(unit[0], context.files, self.image_dir)
            for rows in self.read(unit, None, context.files, rules):
                for cells in (rows.columns[name] for name in names if name in rows.columns):
                    found |= paths.on_disk(cells.items.to_pylist() if cells.is_text else [])
        return {"linked images": Source(path=sorted(found))} if found else {}

    def generate_data(self, *places: Any, **settings: Any) -> Any:
        problem = copy.copy(self)
        problem.holdout_key = settings.get("holdout_key") or self.holdout_key  # Its column must be read.
        return Converter.generate_data(problem, *places, **settings)

    def examine(self, inputs: list[Input], context: Context, rejects: Rejects) -> Findings:
        rules = self.rules(inputs)
        vocabs = self._vocabs(rules, context.name)
        with (
            ThreadPoolExecutor(min(context.workers, _MOST_THREADS)) as pool,
            progress("checking", unit="rows") as advance,
        ):
            survey = Survey(rules, pictures.Resize.of(self.resize), rejects, pool)

            def blocks(unit: list[Input]) -> Iterator[Rows]:
                """Each is read while the one before it is checked."""
                reader = self._rows(unit, None, context, rules)
                coming = pool.submit(next, reader, None)
                while rows := coming.result():
                    coming = pool.submit(next, reader, None)
                    advance(rows.count)
                    yield rows

            for unit in self.units(inputs):
                survey.add(unit, blocks(unit), self._growth(unit[0], context.files))
        found = survey.findings()
        features: dict[str, Feature] = found.features | {name: Text(vocab) for name, vocab in vocabs.items()}
        return found._replace(features=features)

    def generator(self, split: str, context: Context) -> Examples:
        part, resize = context.part, pictures.Resize.of(self.resize)
        columns = {name: stored for name, stored in part["columns"].items() if name in part["yields"]}
        for span in part["spans"]:
            unit, count = [Input(*one) for one in span["unit"]], 0
            rules = self.rules(unit)
            for rows in map(rules.apply, self._rows(unit, span["start"], context, rules)):
                for name, cells in rows.columns.items():
                    if part["has_rejects"] and rules.dtype(name) == "image":
                        rows.columns[name] = pictures.inspect(cells, rows.load, resize)[0]
                rows = without_faults(rows)
                for reason, skipped in {**rows.skipped, BAD_ROW: len(rows.rejects)}.items():
                    context.skip(reason, skipped)
                if rows.count:
                    count += rows.count
                    yield from _batches(rows, columns, resize)
                if span["stop"] is not None and rows.end == span["stop"]:
                    break
            if count != span["rows"]:
                raise DataError(f"{unit[0].origin} gave other rows when it was read again. Did it change? Run again.")

    def parts(self, split: str, context: Context) -> list[dict[str, Any]]:
        """The column of a holdout's key goes only to the split that is held out of."""
        is_train = split == ("train" if "train" in self.splits else next(iter(self.splits)))
        yields = list(self.findings(context).features)
        if is_train and self.holdout_key:
            yields.append(self.holdout_key)
        return [part | {"yields": yields} for part in super().parts(split, context)]

    def _rows(self, unit: list[Input], start: Any, context: Context, rules: Rules) -> Iterator[Rows]:
        for rows in self.read(unit, start, context.files, rules):
            rows.load = rows.load or ImagePaths(unit[0], context.files, self.image_dir).read
            yield rows

    def _growth(self, one: Input, fetched: Fetched) -> float:
        """A part of a compressed or recoded file must first decode all that precedes it."""
        if one.origin.lower().endswith((".bz2", ".xz")):
            return 2  # That would take longer than the work itself, so the file stays whole.
        with self.open(one, fetched) as file:
            return 0.2 if not one.name or isinstance(getattr(file, "raw", None), Chunks) else 0

    @property
    def _vocab_files(self) -> dict[str, str]:
        return dict(self.vocab) if isinstance(self.vocab, dict) else {"": self.vocab}

    def _vocabs(self, rules: Rules, stem: str) -> dict[str, Vocab]:
        files = {name: self._vocab_files.get(name, self._vocab_files.get("")) for name in rules.tokenized}
        distinct = list(dict.fromkeys(files.values()))
        vocabs: dict[str | None, Vocab] = {None: Subwords(self.vocab_size), "bytes": Bytes()}
        for number, file in enumerate(distinct, 1):
            if file and file not in vocabs:
                vocab = vocab_for_file(storage.normalize(file))
                own_name = vocab.file_name(f"{stem}.{number}") if len(distinct) > 1 else None
                vocabs[file] = dataclasses.replace(vocab, filename=own_name)
        return {name: vocabs[file] for name, file in files.items()}


class TextTable(Table):
    encoding: str | None = None

    def open(self, one: Input, fetched: Fetched) -> AbstractContextManager[BinaryIO]:
        return open_text(one, fetched, self.encoding)


def _batches(rows: Rows, columns: dict[str, Any], resize: pictures.Resize | None) -> Iterator[Batch]:
    values, images = {}, {}
    for name, (dtype, shape) in columns.items():
        cells = rows.columns.get(name) or Cells.absent(rows.count)
        if dtype == "image":
            images[name] = pictures.image_files(cells, rows.load, resize)
        else:
            values[name] = to_guessed(cells, dtype).values(tuple(shape))
    step = _IMAGES_AT_ONCE if images else rows.count
    for start in range(0, rows.count, step):
        some_values = {name: each[start : start + step] for name, each in values.items()}
        yield Batch(some_values | {name: list(islice(files, step)) for name, files in images.items()})
