"""A build with every kind of feature, and other tools' readers of an export."""

import io
import json
import wave
from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from shardwright.plugins.video import Video
from shardwright.registry import Bytes, Dict, Image, Label, Mask, Sequence, Tensor, Text
from support import every_feature
from support.builds import problem_of
from support.every_feature import picture
from support.images import saved

COUNT = every_feature.COUNT


def _clip(n):
    first, *rest = (Pillow.fromarray(picture(n + frame, 4, 6, 3)) for frame in range(2))
    return saved(first, "TIFF", save_all=True, append_images=rest)


def _steps(n):
    return [{"action": [n, step / 3], "say": "é" * step, "move": "up", "ids": "a" * step} for step in range(n % 3)]


# The first example has every list empty, which is the hard case for whatever takes types from a sample.
KINDS = {name: (feature, lambda n, make=make: make(n)[0]) for name, (feature, make) in every_feature.KINDS.items()} | {
    "raw_ids": (Text(Bytes(), raw=True), lambda n: "é" * n),
    "unlabelled": (Label(["no", "yes"], default=-1), lambda n: n % 3 - 1),
    "mask": (Mask(3, ignore=255, aligned=False), lambda n: picture(n, 3, 2 + n) % 3),
    "deep": (Image(bits=16), lambda n: picture(n, 3, 2, 1).astype(np.uint16) * 257),
    "grey_as_rgb": (Image((None, None, 3)), lambda n: saved(Pillow.fromarray(picture(n, 8, 8)), "JPEG")),
    "video": (Video(), _clip),
    "user": (
        Dict({"id": Tensor(), "my pet": {"photo": Image()}}),
        lambda n: {"id": n, "my pet": {"photo": picture(n, 2, 2, 3)}},
    ),
    "steps": (
        Sequence({"action": Tensor("float32", 2), "say": Text(), "move": Label(["down", "up"]), "ids": Text(Bytes())}),
        _steps,
    ),
    "frames": (Sequence(Image((2, 2, 3))), lambda n: [picture(step, 2, 2, 3) for step in range(n % 3)]),
    "pages": (Sequence(Sequence(Text())), lambda n: [["w"] * line for line in range(n % 4)]),
    "bills": (Sequence(every_feature.Cents()), lambda n: [[1.25] * (step + 1) for step in range(n % 3)]),
}


def build(folder, names=KINDS, **settings):
    examples = [{name: KINDS[name][1](n) for name in names} for n in range(COUNT + 2)]
    problem = problem_of(
        {"train": examples[:COUNT], "dev": examples[COUNT:]},
        "every",
        features={name: KINDS[name][0] for name in names},
        splits={"train": 2, "dev": 1},
    )
    return problem.generate_data(folder, workers=1, **{"shuffle": False} | settings)


def files_of(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def plain(value):
    """Any reader's value as dicts, lists and scalars. A file is decoded, and one channel has no axis of its own."""
    if isinstance(value, dict):
        return plain(value["bytes"]) if "bytes" in value else {key: plain(item) for key, item in value.items()}
    if isinstance(value, bytes) and value.startswith(b"RIFF"):
        with wave.open(io.BytesIO(value)) as sound:
            samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / 2**15
            return Array(samples.reshape(-1, sound.getnchannels()))
    if isinstance(value, bytes) and value.startswith((b"\x89PNG", b"\xff\xd8")):
        return plain(Pillow.open(io.BytesIO(value)))
    if isinstance(value, bytes) and value.startswith(b"II*\0"):
        return Array(Video().read("", {"/encoded": [value], "/frames": [Pillow.open(io.BytesIO(value)).n_frames]}))
    if isinstance(value, Pillow.Image) or (isinstance(value, np.ndarray) and value.dtype != object):
        return Array(value)
    if isinstance(value, list | np.ndarray):
        return list(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value.encode() if isinstance(value, str) else value


class Array:
    """Equal to an array or to nested lists of the same numbers."""

    def __init__(self, values):
        self.values = np.asarray(values)

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __repr__(self):
        return repr(self.values)

    def __eq__(self, other):
        if isinstance(other, list) and any(isinstance(item, Array) for item in other):
            return self.values.ndim > 0 and list(map(Array, self.values)) == other
        ours, theirs = self.values, np.asarray(other)
        if not ours.size:
            return not theirs.size and len(ours) == len(theirs)
        if abs(ours.ndim - theirs.ndim) == 1 and max(ours, theirs, key=np.ndim).shape[-1] == 1:
            ours, theirs = sorted((ours, theirs), key=np.ndim)
            theirs = theirs[..., 0]
        return np.array_equal(ours, theirs)


def flat(example, prefix=""):
    """An example's values by path."""
    found = {}
    for key, value in example.items():
        is_nested = isinstance(value, dict) and "bytes" not in value
        found |= flat(value, f"{prefix}{key}/") if is_nested else {prefix + key: value}
    return found


def assert_equal(examples, view, skip=(), only=None):
    """The examples are those of the view, in order. Each is nested as it is there, or by path."""
    count = 0
    for got, wanted in zip(examples, view, strict=True):
        got, wanted = flat(got), flat({key: wanted[key] for key in only or wanted})
        assert got.keys() == wanted.keys()
        for key in wanted.keys() - set(skip):
            assert plain(got[key]) == plain(wanted[key]), (count, key)
        count += 1
    assert count


def load_with_datasets(folder):
    """Audio and video stay files, since datasets decodes them with torchcodec."""
    import datasets

    where = {"path": str(folder), "cache_dir": f"{folder}.cache"}
    if any(folder.glob("data/*.tar")):  # This loader needs torchcodec even to copy a sound.
        declared = datasets.load_dataset_builder(**where).info.features
        if files := [name for name, kind in declared.items() if isinstance(kind, datasets.Audio | datasets.Video)]:
            where["features"] = datasets.Features(declared | dict.fromkeys(files, datasets.Value("binary")))
    data = datasets.load_dataset(**where)
    for name, feature in data["train" if "train" in data else next(iter(data))].features.items():
        if isinstance(feature, datasets.Audio | datasets.Video):
            data = data.cast_column(name, type(feature)(decode=False))
    return data


def run_card(folder):
    """The variables that the card's code defines."""
    names = {"FOLDER": str(folder)}
    exec((folder / "README.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0], names)
    return names


def read_with_croissant(folder, split):
    import mlcroissant

    data = mlcroissant.Dataset(folder / "croissant.json")
    names = {field.id: field.name for records in data.metadata.record_sets for field in records.fields}
    return ({names[id_]: value for id_, value in record.items()} for record in data.records(split))


def shards_of(folder, split):
    return [str(folder / name) for name in json.loads((folder / "export.json").read_text())["splits"][split]]


def rename_members(samples, view):
    """Name a WebDataset's fields as the view does."""
    names = {name.replace("/", "_").replace(" ", "_").lower(): name for name in flat(view[0])}
    return ({names[key.split(".")[0]]: value for key, value in s.items() if key[:2] != "__"} for s in samples)


def read_with_webdataset(folder, view):
    import webdataset

    # Its decoders of images would convert them all to one mode, so those stay files.
    samples = webdataset.WebDataset(shards_of(folder, view.split), shardshuffle=False).decode()
    return rename_members(samples, view)


def read_with_grain(folder, split):
    import grain

    return list(grain.MapDataset.source(grain.sources.ArrayRecordDataSource(shards_of(folder, split))))


def read_with_megatron(folder, split):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    shards = [IndexedDataset(path.removesuffix(".bin")) for path in shards_of(folder, split)]
    assert all(shard.document_indices.tolist() == list(range(len(shard) + 1)) for shard in shards)
    return [np.array(shard[row]) for shard in shards for row in range(len(shard))]
