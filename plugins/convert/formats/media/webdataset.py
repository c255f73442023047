"""WebDataset: tar files in which adjacent members named KEY.FIELD make up one example."""

from __future__ import annotations

import dataclasses
import io
import json
import re
import tarfile
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple

from shardwright.plugins.convert.columns.media import MEDIA_BY_SUFFIX
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.media.class_folders import to_name_cells
from shardwright.plugins.convert.formats.tables.nested import find_columns, flatten_columns, to_columns
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, BadRow, RowBlock, RowLocation, check_column_count
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import np
from shardwright.registry.sources import open_decompressed

_MEMBER = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)")  # The key ends at the first dot of the file's name.
_TAR_NAME = re.compile(r"(?i)\.(tar(\.\w+)?|tgz|tbz2|txz|tzst)$")


class Sample(NamedTuple):
    """The adjacent members that share a key."""

    key: str
    offset: int  # Of its first header in the tar file.
    fields: list[tuple[str, bytes]]


class _FieldRules(ColumnRules):
    """Column rules under which a field's extension, such as the one of `left.jpg`, marks it as media."""

    def dtype(self, name: str) -> str | None:
        """Return the dtype that the options give a column, or else the one that its extension does."""
        return super().dtype(name) or (None if "/" in name else MEDIA_BY_SUFFIX.get(_extension(name)))


class WebDataset(Table):
    """The samples of WebDataset tar files, with a column for each field."""

    format = "webdataset"

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Return the tar files, each in its split."""
        if not (tars := find_tars(inputs, fetched)):
            raise UsageError("WebDataset needs .tar files. Pass them, or their folder.")
        sources = {file.source for file in tars if not file.name}
        return assign_splits(tars), [file for file in inputs if file.source not in sources and not _is_tar(file)]

    def open(self, file: InputFile, fetched: Fetched) -> AbstractContextManager[BinaryIO]:
        """Open a tar file, decompressed."""
        return _open_tar(file, fetched)

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Type the fields by their extensions."""
        rules = super().rules(inputs)
        return _FieldRules(**{field.name: getattr(rules, field.name) for field in dataclasses.fields(rules)})

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the samples in blocks. A position is an offset in the tar file, and the number of samples before it."""
        (file,) = unit
        offset, done = start or (0, 0)
        samples: list[Sample] = []
        for sample in read_samples(file, fetched, offset):
            if samples and sample.offset - samples[0].offset >= BLOCK_SIZE:
                rows = _make_block(samples, file.origin, done, rules)
                done, samples = done + len(samples), []
                rows.end = [sample.offset, done]
                yield rows
            samples.append(sample)
        yield _make_block(samples, file.origin, done, rules)


def find_tars(inputs: list[InputFile], fetched: Fetched) -> list[InputFile]:
    """Return the tar files among the inputs. One that was given by itself is listed as its members, so undo that."""
    tars = {}
    for file in inputs:
        if _is_tar(file):
            tars[file.origin] = file
        elif _TAR_NAME.search(archive := file.origin.removesuffix(f"/{file.name}")) and fetched[file.source].paths == [
            archive
        ]:
            tars[archive] = InputFile(file.source, "", archive, True, file.split)
    return list(tars.values())


def read_samples(file: InputFile, fetched: Fetched, offset: int = 0) -> Generator[Sample, None, None]:
    """Yield a tar file's samples in stored order, from the header at `offset`."""
    sample = None
    with _open_tar(file, fetched) as stream:
        stream.seek(offset)
        try:
            with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictTarInfo) as archive:
                for member in archive:
                    if member.isdir() or not (match := _MEMBER.fullmatch(member.name)) or "__MACOSX/" in member.name:
                        continue
                    if not member.isfile():
                        raise tarfile.ReadError(f"{member.name} is a link, not a file")
                    if not sample or sample.key != match[1]:
                        yield from [sample] if sample else []
                        sample = Sample(match[1], offset + member.offset, [])
                    sample.fields.append((match[2], archive.extractfile(member).read()))  # type: ignore[union-attr]
        except tarfile.TarError as error:
            where = f" at or after the sample {sample.key}" if sample else ""
            raise DataError(f"{file.origin} cannot be read{where}: {error}. Download or write it again.") from None
    yield from [sample] if sample else []


class _StrictTarInfo(tarfile.TarInfo):
    """A header whose damage is an error. By default, `tarfile` takes it for the end of the archive."""

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> Any:
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if buf != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError(str(error) if buf else "it has no end marker") from None
            raise


def _is_tar(file: InputFile) -> bool:
    return _TAR_NAME.search(file.origin) is not None


def _open_tar(file: InputFile, fetched: Fetched) -> BinaryIO:
    return file.open(fetched) if file.name else open_decompressed(file.origin)


def _extension(field: str) -> str:
    return "." + field.rpartition(".")[2].lower()


def _make_block(samples: list[Sample], origin: str, done: int, rules: ColumnRules) -> RowBlock:
    objects, keys, locations, rejects = [], [], [], []
    for number, sample in enumerate(samples, done + 1):
        location = RowLocation(origin, "sample", number)
        try:
            objects.append(_decode_sample(sample, rules))
        except DataError as error:
            rejects.append(BadRow(location, str(error), sample.key))
        else:
            keys.append(sample.key)
            locations.append(location)
    check_column_count(len(find_columns(objects, rules)), origin)
    columns = {"__key__": to_name_cells(keys)} | flatten_columns(to_columns(objects), rules, locations.__getitem__)
    size = sum(len(data) for sample in samples for _, data in sample.fields)
    return RowBlock(columns, len(keys), locations.__getitem__, size, content=keys.__getitem__, rejects=rejects)


def _decode_sample(sample: Sample, rules: ColumnRules) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field, data in sample.fields:
        if field in values:
            raise DataError(f"{sample.key}.{field} appears twice")
        try:
            values[field] = _decode_field(_extension(field), data) if rules.needs(field) else None
        except (ValueError, EOFError, RecursionError) as error:
            raise DataError(f"{sample.key}.{field} cannot be read: {error}") from None
    return values


def _decode_field(extension: str, data: bytes) -> Any:
    """Decode a field as its extension says. Media and unknown fields stay bytes."""
    if extension in (".cls", ".cls2", ".index", ".id"):
        return int(data)
    if extension in (".txt", ".text", ".transcript"):
        return data.decode()
    if extension == ".json":
        return json.loads(data)
    return np.load(io.BytesIO(data), allow_pickle=False).tolist() if extension == ".npy" else data
