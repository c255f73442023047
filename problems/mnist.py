from zlib import crc32

from shardwright import registry
from shardwright.problems.formats.idx import parse_idx
from shardwright.registry import Batch, Context, DataError, Examples, Image, Label, Source

IMAGE = Image((28, 28, 1))
CLOTHES = "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"
FILES = {
    "train images": "train-images-idx3-ubyte.gz",
    "train labels": "train-labels-idx1-ubyte.gz",
    "test images": "t10k-images-idx3-ubyte.gz",
    "test labels": "t10k-labels-idx1-ubyte.gz",
}
MNIST_PINS = {
    "train images": (9912422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
    "train labels": (28881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
    "test images": (1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
    "test labels": (4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
}
FASHION_PINS = {
    "train images": (26421880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
    "train labels": (29515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"),
    "test images": (4422102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
    "test labels": (5148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"),
}
# The two datasets' files have the same names and shapes, and --trust-local skips the hashes. So each file is also
# identified by the CRC-32 of its first image, or of its first 100 labels.
SIGNATURES = {
    **dict.fromkeys([0x90A92752, 0x6D0CD7F2, 0x7EB3CD06, 0x11325AE7], "MNIST"),
    **dict.fromkeys([0xF270BEB5, 0xD86FF263, 0x52830860, 0x0FE1CE62], "Fashion-MNIST"),
}


def mnist_sources(pins: dict[str, tuple[int, str]], site: str, *mirrors: str, prefix: str = "") -> dict[str, Source]:
    """Return the sources of the four IDX files."""
    return {
        key: Source(
            site + FILES[key],
            mirrors=[mirror + FILES[key] for mirror in mirrors],
            filename=prefix + FILES[key],
            size=size,
            sha256=sha256,
            splits=["train"] if key.startswith("train") else ["dev", "test"],
        )
        for key, (size, sha256) in pins.items()
    }


@registry.register
class Mnist(registry.Problem):
    """Handwritten digits, 28 by 28 and grey."""

    homepage = "http://yann.lecun.com/exdb/mnist/"
    citation = "LeCun, Cortes and Burges (2010). MNIST Handwritten Digit Database."
    license = "Commonly given as CC BY-SA 3.0"
    sources = mnist_sources(
        MNIST_PINS,
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
    )
    splits = {"train": 10, "test": 1}
    features = {"image": IMAGE, "image/class/label": Label(10)}
    _title = "MNIST"

    def generator(self, split: str, context: Context) -> Examples:
        files = [context.files[f"{'train' if split == 'train' else 'test'} {kind}"] for kind in ("images", "labels")]
        images, labels = (parse_idx(file.read(), file.path) for file in files)
        if images.ndim != 3 or labels.shape != images.shape[:1]:
            raise DataError(
                f"{files[0].path} has the shape {images.shape} and {files[1].path} has {labels.shape}, "
                "so there is not one label for each image. Delete both and download them again."
            )
        for file, start in zip(files, (images[:1], labels[:100]), strict=True):
            if (owner := SIGNATURES.get(crc32(start.tobytes()), self._title)) != self._title:
                raise DataError(
                    f"{file.path} is a file of {owner}, not of {self._title}. Move it away. In a shared folder, "
                    "Fashion-MNIST's files have the prefix 'fashion-' and MNIST's do not."
                )
        yield Batch({"image": images, "image/class/label": labels})


@registry.register
class FashionMnist(Mnist):
    """Ten kinds of clothing, 28 by 28 and grey."""

    homepage = "https://github.com/zalandoresearch/fashion-mnist"
    citation = (
        "Xiao, Rasul and Vollgraf (2017). "
        "Fashion-MNIST: a Novel Image Dataset for Benchmarking Machine Learning Algorithms."
    )
    license = "MIT"
    sources = mnist_sources(
        FASHION_PINS, "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", prefix="fashion-"
    )
    features = {"image": IMAGE, "image/class/label": Label(CLOTHES)}
    _title = "Fashion-MNIST"


@registry.register
class ImageMnist(Mnist):
    """MNIST as tensor2tensor writes it: the test images are the dev split."""

    splits = {"train": 10, "dev": 1}


@registry.register
class ImageFashionMnist(FashionMnist):
    """Fashion-MNIST as tensor2tensor writes it: the test images are the dev split."""

    splits = {"train": 10, "dev": 1}
