from typing import Any

from shardwright import registry
from shardwright.problems.formats.safe_pickle import load_pickle
from shardwright.registry import Batch, Context, DataError, Examples, Feature, Image, Label, Source
from shardwright.registry.plugin_api import np
from shardwright.registry.sources import Files

SITE = "https://www.cs.toronto.edu/~kriz/"
PINS = {
    "cifar-10-binary.tar.gz": (170052171, "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"),
    "cifar-10-python.tar.gz": (170498071, "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"),
    "cifar-100-binary.tar.gz": (168513733, "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"),
    "cifar-100-python.tar.gz": (169001437, "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7"),
}
IMAGE = Image((32, 32, 3))
PIXELS = 3 * 32 * 32
CLASSES = "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"


def cifar_sources(stem: str) -> dict[str, Source]:
    """Return the source of a dataset: its binary edition, or its Python edition if that is already on disk."""

    def pinned(name: str, *alternatives: Source) -> Source:
        return Source(SITE + name, size=PINS[name][0], sha256=PINS[name][1], alternatives=alternatives)

    return {"batches": pinned(f"{stem}-binary.tar.gz", pinned(f"{stem}-python.tar.gz"))}


def is_binary(files: Files) -> bool:
    """Return whether the archive is the binary edition."""
    return any(name.endswith(".bin") for name in files.names())


def member_path(files: Files, name: str) -> str:
    """Return a member's path. Each edition has one top-level folder, with a different name."""
    return f"{files.names('*/*')[0].partition('/')[0]}/{name}"


def read_pickle(files: Files, member: str, *keys: str) -> list[Any]:
    """Return the values of `keys` in a pickled dict."""
    origin = f"{files.path}:{member}"
    content = load_pickle(files.read(member_path(files, member)), origin)
    if isinstance(content, dict):  # Copies re-saved by Python 3 have bytes keys.
        content = {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in content.items()}
    if not isinstance(content, dict) or not content.keys() >= set(keys):
        raise DataError(f"{origin} is not a dict with {', '.join(keys)}. Delete the archive and download it again.")
    return [content[key] for key in keys]


def read_batch(files: Files, member: str, labels: tuple[str, ...]) -> dict[str, Any]:
    """Return the "data" and `labels` of one batch. The binary edition stores each label as a byte before the pixels."""
    if is_binary(files):
        data, width = files.read(member_path(files, f"{member}.bin")), len(labels) + PIXELS
        if not data or len(data) % width:
            raise DataError(f"{files.path}:{member}.bin is not a series of {width}-byte records. Download it again.")
        rows = np.frombuffer(data, np.uint8).reshape(-1, width)
        planes, *columns = rows[:, len(labels) :], *rows[:, : len(labels)].T
    else:
        planes, *columns = read_pickle(files, member, "data", *labels)
        if getattr(planes, "shape", ())[1:] != (PIXELS,):
            raise DataError(f"{files.path}:{member} does not hold rows of {PIXELS} pixels. Download it again.")
    return {"data": planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), **dict(zip(labels, columns, strict=True))}


@registry.register
class Cifar10(registry.Problem):
    """Colour photographs of ten classes, 32 by 32."""

    homepage = SITE + "cifar.html"
    citation = "Krizhevsky (2009). Learning Multiple Layers of Features from Tiny Images."
    sources = cifar_sources("cifar-10")
    splits = {"train": 10, "test": 1}
    features = {"image": IMAGE, "image/class/label": Label(CLASSES)}

    def parts(self, split: str, context: Context) -> list[str]:
        return [f"data_batch_{number}" for number in range(1, 6)] if split == "train" else ["test_batch"]

    def generator(self, split: str, context: Context) -> Examples:
        batch = read_batch(context.files["batches"], context.part, ("labels",))
        yield Batch({"image": batch["data"], "image/class/label": batch["labels"]})


@registry.register
class Cifar100(registry.Problem):
    """Colour photographs of 100 classes in 20 groups, 32 by 32."""

    homepage, citation = Cifar10.homepage, Cifar10.citation
    sources = cifar_sources("cifar-100")
    splits = {"train": 10, "test": 1}
    _labels = {"image/class/label": "fine", "image/class/coarse_label": "coarse"}

    def describe(self, context: Context) -> dict[str, Feature]:
        files = context.files["batches"]

        def names(level: str) -> list[str]:
            if is_binary(files):
                return " ".join(files.lines(member_path(files, f"{level}_label_names.txt"))).split()
            (listed,) = read_pickle(files, "meta", f"{level}_label_names")
            return [name.decode() if isinstance(name, bytes) else name for name in listed]

        return {"image": IMAGE, **{key: Label(names(level)) for key, level in self._labels.items()}}

    def generator(self, split: str, context: Context) -> Examples:
        member = "train" if split == "train" else "test"
        batch = read_batch(context.files["batches"], member, ("coarse_labels", "fine_labels"))
        yield Batch({"image": batch["data"], **{key: batch[f"{level}_labels"] for key, level in self._labels.items()}})


@registry.register
class ImageCifar10(Cifar10):
    """CIFAR-10 as tensor2tensor writes it: the test images are the dev split."""

    splits = {"train": 10, "dev": 1}


@registry.register
class ImageCifar100(Cifar100):
    """CIFAR-100 as tensor2tensor writes it: with the 100 classes alone, and the test images as the dev split."""

    splits = {"train": 10, "dev": 1}
    _labels = {"image/class/label": "fine"}


@registry.register
class ImageCifar20(ImageCifar100):
    """CIFAR-100 labelled with its 20 groups, as tensor2tensor writes it."""

    _labels = {"image/class/label": "coarse"}
