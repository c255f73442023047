"""The .bin and .idx files of Megatron's IndexedDataset."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

from shardwright.plugins.export.card import make_card
from shardwright.plugins.export.exporter import Exporter
from shardwright.plugins.export.fields import CannotHold
from shardwright.registry import DataError, Dataset, SplitView
from shardwright.registry.plugin_api import np

_HEADER = struct.Struct("<9sQBQQ")  # The magic, the version, the type's code, and the lengths of the two lists.
_CODES = {"<u2": 8, "<i4": 4}
_NARROW_VOCAB = 65_500  # Megatron's own limit for uint16.


class Megatron(Exporter):
    """The ids of one tokenized feature. Each example is a document of one sequence."""

    name, suffix = "megatron", ".bin"

    def __init__(self, views: Mapping[str, SplitView], columns: Sequence[str]) -> None:
        super().__init__(views, columns)
        dataset = next(iter(views.values())).dataset
        usable = [name for name, feature in dataset.features.items() if feature.stores_token_ids]
        kept = [name for name in columns if name in usable][:1]
        if others := [name for name in columns if name not in kept]:
            reason = "Megatron's files hold the ids of one tokenized feature, and nothing else"
            raise CannotHold(others[0], reason, kept or usable[:1])
        self._vocab_size = dataset.vocab(columns[0]).vocab_size
        self._dtype = "<u2" if self._vocab_size < _NARROW_VOCAB else "<i4"

    def write(self, view: SplitView, path: str) -> None:
        """Write the ids end to end, and then the index beside them."""
        blocks = []
        with open(path, "wb") as file:
            for table in self.tables(view):
                for rows in table[0].chunks:
                    ids = rows.flatten().to_numpy()
                    if len(ids) and not 0 <= ids.min() <= ids.max() < self._vocab_size:
                        raise DataError(f"{view.name} has ids outside its vocabulary. Run `shardwright verify`.")
                    file.write(ids.astype(self._dtype).data)
                    blocks.append(rows.value_lengths().to_numpy().astype("<i4"))
        lengths = np.concatenate(blocks)
        starts = (np.cumsum(lengths, dtype=np.int64) - lengths) * np.dtype(self._dtype).itemsize
        with open(path.removesuffix(self.suffix) + ".idx", "wb") as file:
            file.write(_HEADER.pack(b"MMIDIDX", 1, _CODES[self._dtype], len(lengths), len(lengths) + 1))
            for array in (lengths, starts.astype("<i8"), np.arange(len(lengths) + 1, dtype="<i8")):
                file.write(array.data)

    def metadata(self, dataset: Dataset, shards: Mapping[str, Mapping[str, int]]) -> dict[str, bytes]:
        """Return the card."""
        prefix = next(name for names in shards.values() for name in names).removesuffix(self.suffix)
        usage = (
            "from megatron.core.datasets.indexed_dataset import IndexedDataset\n\n"
            f'shard = IndexedDataset(f"{{FOLDER}}/{prefix}")'
        )
        return {"README.md": make_card(dataset, self.columns, shards, usage=usage)}
