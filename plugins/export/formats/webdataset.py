"""WebDataset's tar files."""

from __future__ import annotations

import io
import json
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from shardwright.plugins.export import huggingface
from shardwright.plugins.export.card import make_card
from shardwright.plugins.export.exporter import Exporter
from shardwright.plugins.export.fields import MEDIA, Field, find_fields, plain_names
from shardwright.registry import Dataset, SplitView, parse_example
from shardwright.registry.plugin_api import np, pa

_USAGE = """import glob, webdataset

samples = webdataset.WebDataset(sorted(glob.glob(f"{{FOLDER}}/{}")), shardshuffle=False).decode("pil")"""
_DEFAULT_EXTENSIONS = {"image": "png", "mask": "png", "audio": "wav", "video": "mp4"}
_EXTENSIONS = {"jpeg": "jpg", "mpegts": "ts"} | {
    name: name for name in ("png", "gif", "tiff", "webp", "webm", "mkv", "avi", "mpeg", "flv", "ogg", "asf")
}


class WebDataset(Exporter):
    """A member NUMBER.FIELD.EXTENSION for each field of each example. The extension tells readers how to decode it."""

    name, suffix = "webdataset", ".tar"

    def __init__(self, views: Mapping[str, SplitView], columns: Sequence[str]) -> None:
        super().__init__(views, columns)
        huggingface.check_splits(views)
        fields = find_fields(list(views.values()), columns)
        for field in fields:
            if field.item_type == pa.binary() and field.shape:
                raise self.refusal(field.path[0], "a member of a tar is one file, and it has a list of them")
        first = parse_example(next(iter(views.values())).records([0])[0])
        stems = plain_names(field.name for field in fields)
        self.members = {f"{stem}.{_extension(f, first)}": f for stem, f in zip(stems, fields, strict=True)}

    def write(self, view: SplitView, path: str) -> None:
        """Write the members of each example together. Its key is its index in the split."""
        numbers = iter(view.span)
        with open(path, "wb", buffering=2**20) as file:
            for table in self.tables(view):
                columns = [_encode(name, field, field.select(table)) for name, field in self.members.items()]
                for contents in zip(*columns, strict=True):
                    key = f"{next(numbers):09d}"
                    for name, content in zip(self.members, contents, strict=True):
                        member = tarfile.TarInfo(f"{key}.{name}")  # With no time and no owner.
                        member.size = len(content)
                        file.write(member.tobuf(tarfile.USTAR_FORMAT))
                        file.write(content)
                        file.write(bytes(-len(content) % tarfile.BLOCKSIZE))
            file.write(bytes(2 * tarfile.BLOCKSIZE))

    def metadata(self, dataset: Dataset, shards: Mapping[str, Mapping[str, int]]) -> dict[str, bytes]:
        """Return the card. It gives datasets the types, which it would otherwise guess from five examples."""
        features = [huggingface.card_feature(name, field) for name, field in self.members.items()]
        features += [{"name": name, "dtype": "string"} for name in ("__key__", "__url__")]
        header = huggingface.card_configs(dataset.id, self.columns, shards) | {"dataset_info": {"features": features}}
        usage = _USAGE.format(huggingface.shard_pattern(next(iter(shards.values()))))
        stored_as = {field.name: name for name, field in self.members.items()}
        notes = huggingface.find_changed_pixels(self.members.values())
        return {"README.md": make_card(dataset, self.columns, shards, header, usage, stored_as, notes)}


def _extension(field: Field, first: Mapping[str, Any]) -> str:
    if field.kind in MEDIA:
        # A field needs one name in all examples, so the first file decides. Decoders go by the content.
        stored = first.get(f"{field.name}/format", [b""])[0].decode(errors="replace").lower()
        return _EXTENSIONS.get(stored, _DEFAULT_EXTENSIONS[field.kind])
    if not field.shape:
        return "bin" if field.item_type == pa.binary() else {"text": "txt", "label": "cls"}.get(field.kind, "json")
    is_ragged = field.sequences and None in field.shape[1:]
    return "json" if field.kind == "text" or is_ragged else "npy"


def _encode(name: str, field: Field, values: pa.Array) -> Iterator[bytes]:
    if name.endswith(".npy"):
        return _encode_arrays(field, values)
    if name.endswith((".json", ".cls")):
        return (json.dumps(value, default=float).encode() for value in values.to_pylist())
    return (item.as_py() for item in values.cast(pa.binary()))


def _encode_arrays(field: Field, values: pa.Array) -> Iterator[bytes]:
    """Yield a NumPy file for each row of regular nested lists."""
    bounds, sizes = np.arange(len(values) + 1), []  # Where each row's lists start, at the current depth.
    for declared in field.shape:
        offsets = values.offsets.to_numpy()
        lists, bounds = np.diff(bounds), (offsets - offsets[0])[bounds]
        sizes.append(np.where(lists, np.diff(bounds) // np.maximum(lists, 1), declared or 0).tolist())
        values = values.flatten()
    items = values.to_numpy(zero_copy_only=False)
    for shape, (start, stop) in zip(zip(*sizes, strict=True), pairwise(bounds.tolist()), strict=True):
        yield _npy_header(items.dtype, shape) + items[start:stop].tobytes()


@lru_cache(4096)
def _npy_header(dtype: Any, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()
