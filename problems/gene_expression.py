from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Literal

from shardwright import registry
from shardwright.problems.formats.dna import dna_chunks, dna_ids
from shardwright.registry import Context, DataError, Examples, Feature, Ids, Source, Tensor, Tokens
from shardwright.registry.plugin_api import join_truncated, require

PREFIXES = {"train": "train", "dev": "valid", "test": "test"}
BLOCK_SIZE = 32 * 2**20  # Bytes to read at a time.


def published_sources(assay: str) -> dict[str, Source]:
    """Return the source of an assay, under tensor2tensor's file name or its upstream one."""
    url = f"https://storage.googleapis.com/262k_binned/{assay}_l262k_w128.h5"
    return {"arrays": Source(url, filename=f"{assay}.h5", alternatives=[Source(url)])}


@contextmanager
def open_arrays(split: str, context: Context) -> Iterator[list[Any]]:
    """Open a split's one-hot bases (N, L, 4), mask (N, T) and targets (N, T, P) without reading them."""
    h5py, files = require("h5py", "hdf5"), context.files["arrays"]
    names = [f"{PREFIXES[split]}_{kind}" for kind in ("in", "na", "out")]
    try:
        with files.open() as stream, h5py.File(stream, "r") as file:
            if missing := [name for name in names if not isinstance(file.get(name), h5py.Dataset)]:
                raise DataError(
                    f"{files.path} has no array {join_truncated(missing)}. It has {join_truncated(file, 9) or 'none'}."
                )
            bases, mask, targets = shapes = [file[name].shape for name in names]
            if bases[2:] != (4,) or len(targets) != 3 or mask != targets[:2] or bases[0] != mask[0]:
                raise DataError(
                    f"{files.path}: {join_truncated(names)} must have the shapes (N, L, 4), (N, T) and (N, T, P), "
                    f"not {join_truncated(shapes)}."
                )
            yield [file[name] for name in names]
    except OSError as error:
        raise DataError(f"{files.path} cannot be read as HDF5: {error}. Replace it.") from None


class Genomics(registry.Problem):
    """The base of the gene expression datasets, each of which is one HDF5 file."""

    splits = {"train": 100, "dev": 10, "test": 10}
    dealing = "by_part"

    def describe(self, context: Context) -> dict[str, Feature]:
        with open_arrays("train", context) as (_, mask, targets):
            return {
                "inputs": Ids(Tokens(unknown=None)),
                "targets": Tensor("float32", targets.shape[1:]),
                "targets_mask": Tensor("float32", mask.shape[1:]),
                "targets_shape": Tensor("int64", (2,)),
            }

    def vocab_text(self, context: Context) -> list[str]:
        """Return each chunk once, so that ids are assigned alphabetically."""
        return dna_chunks()

    def parts(self, split: str, context: Context) -> list[tuple[int, int]]:
        with open_arrays(split, context) as (bases, _, _):
            return list(pairwise([*self.starts(len(bases), self.splits[split]), len(bases)]))

    def starts(self, rows: int, shards: int) -> list[int]:
        """Return the first row of each shard. As in tensor2tensor, the last shard takes the whole remainder."""
        return [rows // shards * shard for shard in range(shards)]

    def generator(self, split: str, context: Context) -> Examples:
        start, end = context.part
        with open_arrays(split, context) as arrays:
            row_size = sum(array.nbytes for array in arrays) // max(1, len(arrays[0]))
            step = 1 + BLOCK_SIZE // (1 + row_size)
            for first in range(start, end, step):  # In blocks, since a compressed chunk may span many rows.
                block = zip(*(array[first : min(first + step, end)] for array in arrays), strict=True)
                for row, (bases, mask, targets) in enumerate(block, first):
                    inputs = dna_ids(bases, f"{context.files['arrays'].path}, {PREFIXES[split]}_in, row {row}")
                    yield {"inputs": inputs, "targets": targets, "targets_mask": mask, "targets_shape": targets.shape}


@registry.register
class GeneExpression(Genomics):
    """DNA, as ids of four bases each, with the expression that was measured along it."""

    assay: Literal["cage10", "gm12878"] = "cage10"
    path: str | None = None  # An HDF5 file of the same layout, instead of a published one.

    @property
    def sources(self) -> dict[str, Source]:
        """The published assay, or the user's own file."""
        return published_sources(self.assay) if self.path is None else {"arrays": Source(path=self.path)}

    def starts(self, rows: int, shards: int) -> list[int]:
        """Return the first row of each shard, spreading the rows evenly."""
        return sorted({rows * shard // shards for shard in range(shards)})


@registry.register
class GenomicsExpressionCage10(Genomics):
    """DNA with ten CAGE measurements along it, as tensor2tensor writes it."""

    sources = published_sources("cage10")


@registry.register
class GenomicsExpressionGm12878(Genomics):
    """DNA with measurements of the cell line GM12878 along it, as tensor2tensor writes it."""

    sources = published_sources("gm12878")


@registry.register
class GenomicsExpressionL262k(Genomics):
    """DNA with expression along it, as tensor2tensor writes it, from a file that you supply."""

    sources = {"arrays": Source(filename="l262k_w128.h5")}
