"""The base class of tabular formats, which drives both passes over the input."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, ClassVar, Literal

from shardwright.plugins.convert.columns.cast import to_column_type
from shardwright.plugins.convert.columns.chats import TOOLS, ChatChecks
from shardwright.plugins.convert.columns.images import ImageResolver, Resize
from shardwright.plugins.convert.columns.infer import NO_LABEL
from shardwright.plugins.convert.columns.media import MEDIA_BY_SUFFIX, MEDIA_TYPES, MediaColumns
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.columns.tokens import TokenOptions
from shardwright.plugins.convert.converter import Converter
from shardwright.plugins.convert.first_pass import ColumnType, Findings, FirstPass
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, as_list
from shardwright.plugins.convert.rows.block import RowBlock
from shardwright.plugins.convert.rows.nesting import FieldPath, nest_features
from shardwright.plugins.convert.rows.rejects import BAD_ROW, RejectLog, drop_bad_rows
from shardwright.registry import Batch, Chat, Context, DataError, Examples, Feature, Source, UsageError
from shardwright.registry.plugin_api import np, progress
from shardwright.registry.sources import Fetcher, is_sequential
from shardwright.registry.vocab import load_encoder

log = logging.getLogger("shardwright")
_IMAGE_BATCH_SIZE = 16
_MAX_THREADS = 8
_SHARD_GROWTH = 0.1  # In an incremental build each part is a shard, so those of a large file grow, to stay few.


class _IrregularColumns(Exception):
    """Restarts the first pass, with the columns in `args` stored as JSON."""


class Table(Converter):
    """A Converter for files that hold rows of named columns. A subclass implements `read`.

    The options are named after the flags of `shardwright convert`; `types` is `--type`.
    """

    _can_nest: ClassVar[bool] = False  # Whether the format has the option `nested`.

    columns: list[str] = []
    label: list[str] = []
    label_names: dict[str, list[str]] = {}
    unlabelled: list[str] = []
    tokenize: list[str] = []
    vocab_size: int = 2**15
    vocab: str | dict[str, str] = {}  # One file for all tokenized columns, or one per column with "" as the default.
    eos: str | None = None
    bos: bool | str = False  # A string names the token, where the vocabulary does not.
    special_tokens: Literal["text", "parse"] | None = None
    chat: list[str] = []
    train_on: Literal["all", "last"] = "all"
    types: dict[str, str] = {}
    missing: list[str] = []
    image_dir: str | None = None
    resize: str | int | None = None
    sample_rate: int | None = None
    classes: list[str] = []  # The names of the masks' class ids.

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield a unit's rows in blocks, from the beginning or from `start`, which is the `end` of an earlier block."""
        raise NotImplementedError

    def open(self, file: InputFile, fetched: Fetched) -> AbstractContextManager[BinaryIO]:
        """Open a file as `read` sees it."""
        return file.open(fetched)

    def units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group the files into units that are read together. By default each file is its own unit."""
        return [[file] for file in inputs]

    def stable_units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group the files for an incremental build, in which a new file must leave most units as they are."""
        return self.units(inputs)

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Collect and validate the column options."""
        chats = list(dict.fromkeys(as_list(self.chat)))
        if both := [name for name in chats if name in as_list(self.tokenize)]:
            raise UsageError(f"{both[0]!r} is given to both --chat and --tokenize. --chat tokenizes it already.")
        tokenized = list(dict.fromkeys([*chats, *as_list(self.tokenize), *filter(None, self._vocab_files)]))
        if not tokenized and (self._vocab_files or self.vocab_size != Table.vocab_size):
            raise UsageError("A vocabulary needs a column to encode. Specify one with --tokenize COLUMN or --chat.")
        labels = list(dict.fromkeys([*as_list(self.label), *self.label_names]))
        return ColumnRules(
            as_list(self.columns),
            labels,
            tokenized,
            dict.fromkeys([*chats, TOOLS] if chats else [], "json") | dict(self.types),
            as_list(self.missing),
            self.holdout_key,
            nested=self._can_nest and self.option_values().get("nested", False),
            unlabelled=as_list(self.unlabelled),
            label_names=dict(self.label_names),
            skips_bad_rows=self.on_error == "skip",
            chats=chats,
        )

    def before_build(self, fetcher: Fetcher) -> None:
        """Also gather the files of each model that is given as a vocabulary."""
        super().before_build(fetcher)
        self._build.models = self._token_options.gather_models(fetcher)

    @property
    def sources(self) -> dict[str, Source]:
        """The input paths and the vocabulary files, so that a change to either triggers a rebuild."""
        return super().sources | self._token_options.make_sources(self._build.models)

    def linked_sources(self, context: Context) -> dict[str, Source]:
        """Return the media files that cells refer to, so that a change to one triggers a rebuild."""
        rules = self.rules(inputs := self._build.inputs).with_filter_keys(context.filter_keys)
        found = {file for unit in self._list_units(context, inputs) for file in self._find_linked(unit, context, rules)}
        return {"linked images": Source(path=sorted(found))} if found else {}

    def _find_linked(self, unit: list[InputFile], context: Context, rules: ColumnRules) -> list[str]:
        """List the existing media files that a unit's cells refer to."""
        names = [name for name in self.types if rules.is_media(name) and rules.is_read(name)]
        if not names:
            return []

        def read_paths(context: Context) -> set[str]:
            blocks = self.read(unit, None, context.files, rules)
            columns = (rows.columns[name] for rows in blocks for name in names if name in rows.columns)
            return {path for cells in columns if cells.is_text for path in cells.items.to_pylist()}

        paths = context.cached(["media paths", repr(rules)], read_paths, part=unit)
        return sorted(ImageResolver(unit[0], context.files, self.image_dir).find_existing(paths))

    def explain_ignored(self, files: list[InputFile]) -> None:
        """Warn about the files that are not read, except media files that a column may refer to."""
        if set(self.types.values()) & set(MEDIA_TYPES):
            files = [file for file in files if file.suffix_format != "images" and file.suffix not in MEDIA_BY_SUFFIX]
        if files:
            super().explain_ignored(files)
        if kind := next((MEDIA_BY_SUFFIX[file.suffix] for file in files if file.suffix in MEDIA_BY_SUFFIX), None):
            log.warning("If a column holds the paths of those files, pass --type COLUMN=%s to store them.", kind)

    def examine(self, inputs: list[InputFile], context: Context, rejects: RejectLog) -> Findings:
        """Run the first pass over all units."""
        rules, as_json, told = self.rules(inputs).with_filter_keys(context.filter_keys), list[str](), set[str]()
        if rules.unlabelled and not rules.labels:
            raise UsageError("--unlabelled needs a label. Specify one with --label COLUMN.")
        tokenized = self._token_options.make_features(rules.tokenized, rules.chats, context.name)
        rules = rules.with_chat_checks(self._load_chat_checks(rules, context, not rejects.is_listed))
        while True:
            try:
                found = self._run_first_pass(inputs, context, rules.with_json(as_json), rejects, told)
                break
            except _IrregularColumns as irregular:
                as_json += irregular.args
        if rules.chats and "system" in found.features:
            log.warning("The column 'system' is not part of the conversations. To train with it, make it a message.")
        features: dict[str, Feature] = {**found.features, **tokenized}
        stored = list(features)
        if rules.nested:
            features = nest_features({found.paths.get(name, (name,)): feature for name, feature in features.items()})
        shared: dict[str, Any] = {"as_json": as_json, "yields": stored}
        if context.incremental:  # A part's value must not depend on which file had a column first.
            shared = {
                "as_json": sorted(as_json),
                "yields": sorted(stored),
                "columns": dict(sorted(found.columns.items())),
            }
        parts = {split: [part | shared for part in split_parts] for split, split_parts in found.parts.items()}
        return found._replace(features=features, parts=parts)

    def _run_first_pass(
        self, inputs: list[InputFile], context: Context, rules: ColumnRules, rejects: RejectLog, told: set[str]
    ) -> Findings:
        """Check all rows. `told` collects the readers' messages, so that each is logged once."""
        with (
            ThreadPoolExecutor(min(context.workers, _MAX_THREADS)) as pool,
            progress("checking", unit="rows") as advance,
        ):
            whole = FirstPass(rules, self._media(rules), rejects, pool)

            def prefetch(unit: list[InputFile], context: Context) -> Iterator[RowBlock]:
                """Read each block while the previous one is being checked."""
                reader = self._read_blocks(unit, None, context, rules)
                pending = pool.submit(next, reader, None)
                while rows := pending.result():
                    pending = pool.submit(next, reader, None)
                    _report_block(rows, rules, told)
                    advance(rows.count)
                    yield rows

            def check_alone(unit: list[InputFile], context: Context) -> FirstPass | _IrregularColumns:
                own = FirstPass(rules, self._media(rules), RejectLog(rules.skips_bad_rows), pool)
                growth = max(_SHARD_GROWTH, self._part_growth(unit[0], context.files))
                try:
                    own.add(unit, prefetch(unit, context), growth)
                except _IrregularColumns as irregular:
                    return irregular
                return own

            # Which conversations are bad depends on the template.
            models = [context.files[name].sha256 for name in self._token_options.source_names.values() if rules.chats]
            key = ["first pass", repr(rules.with_chat_checks({})), models, rejects.is_listed]
            given = self.rules(inputs).with_filter_keys(context.filter_keys)
            for unit in self._list_units(context, inputs):
                if not context.incremental:
                    whole.add(unit, prefetch(unit, context), self._part_growth(unit[0], context.files))
                    continue
                linked = self._find_linked(unit, context, given)
                own = context.cached(key, partial(check_alone, unit), part=[unit, linked])
                if isinstance(own, _IrregularColumns):
                    raise own
                whole.merge(own, linked=linked)
        return whole.finish()

    def _list_units(self, context: Context, inputs: list[InputFile]) -> list[list[InputFile]]:
        return self.stable_units(inputs) if context.incremental else self.units(inputs)

    def generator(self, split: str, context: Context) -> Examples:
        """Run the second pass over one part: read its rows again, cast them, and yield batches."""
        part = context.part
        columns = {name: ColumnType(*fields) for name, fields in part["columns"].items()}
        chats = ChatChecks()
        for span in part["spans"]:
            unit, count = [InputFile(*fields) for fields in span["unit"]], 0
            rules = self.rules(unit).with_filter_keys(context.filter_keys).with_json(part["as_json"])
            if part["has_rejects"]:
                chats = chats or self._load_chat_checks(rules, context)
                rules = rules.with_chat_checks(chats)
            for rows in map(rules.apply, self._read_blocks(unit, span["start"], context, rules)):
                if part["has_rejects"]:
                    self._media(rules).check(rows)
                rows = drop_bad_rows(rows)
                for reason, skipped in {**rows.skipped, BAD_ROW: len(rows.rejects)}.items():
                    context.skip(reason, skipped)
                if rows.count:
                    count += rows.count
                    yield from _make_batches(rows, columns, self._media(rules), rules, part)
                if span["stop"] is not None and rows.end == span["stop"]:
                    break
            if count != span["rows"]:
                raise DataError(f"{unit[0].origin} changed while it was being converted. Run the command again.")

    def parts(self, split: str, context: Context) -> list[dict[str, Any]]:
        """Return a split's parts with the columns to yield. Only the holdout's source split yields the key."""
        is_train = split == ("train" if "train" in self.splits else next(iter(self.splits)))
        key = self.holdout_key if is_train else None
        parts = [part | {"key": key} for part in super().parts(split, context)]
        if context.incremental and is_train:
            spans = (span for each in self.findings(context).parts.values() for part in each for span in part["spans"])
            if unread := self._list_unread(context, {file for span in spans for file in span["unit"]}):
                parts.append({"spans": [], "columns": {}, "unread": unread})
        return parts

    def _media(self, rules: ColumnRules) -> MediaColumns:
        return MediaColumns(rules.dtype, Resize.parse(self.resize), self.sample_rate, as_list(self.classes))

    def _read_blocks(
        self, unit: list[InputFile], start: Any, context: Context, rules: ColumnRules
    ) -> Iterator[RowBlock]:
        for rows in self.read(unit, start, context.files, rules):
            rows.load = rows.load or ImageResolver(unit[0], context.files, self.image_dir).read
            yield rows

    def _part_growth(self, file: InputFile, fetched: Fetched) -> float:
        """Return the `growth` for `FirstPass.add`: nonzero if seeking means decoding the file from its start."""
        if file.origin.lower().endswith((".bz2", ".xz")):
            return 2  # These decompress more slowly than rows are converted, so keep the file in one part.
        with self.open(file, fetched) as stream:
            return 0.2 if not file.name or is_sequential(stream) else 0

    @property
    def _vocab_files(self) -> dict[str, str]:
        return dict(self.vocab) if isinstance(self.vocab, dict) else {"": self.vocab}

    @property
    def _token_options(self) -> TokenOptions:
        return TokenOptions(self._vocab_files, self.vocab_size, self.eos, self.bos, self.special_tokens, self.train_on)

    def _load_chat_checks(self, rules: ColumnRules, context: Context, is_dry_run: bool = False) -> ChatChecks:
        """Return the check of each column of conversations."""
        # Encoding proves each mask anyway, so that is only done twice where a bad row must be known beforehand.
        find_turns = rules.skips_bad_rows or is_dry_run
        options, checks = self._token_options, ChatChecks()
        features = options.make_features(rules.tokenized, rules.chats, context.name) if rules.chats else {}
        for name, feature in features.items():
            if isinstance(feature, Chat):
                files = context.files[options.source_names[str(options.file_of(name))]]
                loaded = feature.using(load_encoder(feature.vocab, files.path))
                checks[name] = partial(loaded.check, find_turns=find_turns)
        return checks


def _report_block(rows: RowBlock, rules: ColumnRules, told: set[str]) -> None:
    """Log a block's new messages, and restart the first pass if it has columns that must be stored as JSON."""
    irregular = {name: why for name, why in rows.irregular.items() if rules.allows_json(name)}
    rows.warnings += [f"{why}, so {name!r} is stored as JSON text." for name, why in irregular.items()]
    for level, messages in ((logging.INFO, rows.notes), (logging.WARNING, rows.warnings)):
        for message in messages:
            if message not in told:
                told.add(message)
                log.log(level, "%s", message)
    if irregular:
        raise _IrregularColumns(*irregular)


def _make_batches(
    rows: RowBlock, columns: dict[str, ColumnType], media: MediaColumns, rules: ColumnRules, part: dict[str, Any]
) -> Iterator[Batch]:
    """Cast a block to the columns' final types. Images go in small batches, to bound memory."""
    paths: dict[str, FieldPath] = {name: tuple(columns[name].path) or (name,) for name in part["yields"]}
    keys = [name for name in (part["key"], *rules.filter_keys) if name in columns]
    values, images = {}, {}
    for name in dict.fromkeys([*paths, *keys]):
        dtype, shape, path = columns[name]
        cells = rows.get(name, tuple(path))
        if rules.is_media(name):
            images[name] = media.load(name, cells, rows.load)
        else:
            values[name] = to_column_type(cells, dtype).to_batch_column(tuple(shape))
            if rules.unlabelled and name in rules.labels:
                values[name] = _mark_unlabelled(values[name].to_pylist())
    step = _IMAGE_BATCH_SIZE if images else rows.count
    for start in range(0, rows.count, step):
        batch = {}
        nesting = rows.nesting.filter_rows(np.arange(rows.count) // step == start // step) if rules.nested else None
        for name in [*values, *images]:
            first, stop = start, start + step
            if nesting:
                first, stop = np.searchsorted(
                    rows.nesting.rows_of(tuple(columns[name].path), rows.count), [first, stop]
                )
            batch[name] = values[name][first:stop] if name in values else list(islice(images[name], stop - first))
        if nesting:
            key = {name: batch[name] for name in keys}
            entries = {path: batch[name] for name, path in paths.items()}
            batch = key | nesting.assemble(entries, min(step, rows.count - start))
        yield Batch(batch)


def _mark_unlabelled(labels: Any) -> Any:
    """Replace NO_LABEL by the id -1, in a label or in lists of them."""
    return list(map(_mark_unlabelled, labels)) if isinstance(labels, list) else -1 if labels == NO_LABEL else labels
