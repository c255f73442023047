"""A dataset with every kind of feature: what its generator yields, and what a reader should get back."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image as Pillow

from shardwright.registry import Audio, Bytes, Feature, Image, Key, Label, Sparse, Tensor, Text
from support.builds import problem_of

NAMES = ["cat", " dog ", "two\nlines"]
COUNT = 7


@dataclass(frozen=True)
class Cents(Feature):
    """A third party's feature, with no code for batches or TensorFlow."""

    def keys(self, name):
        return {f"{name}/cents": Key("int64", (None,))}

    def encode(self, name, values):
        cents = [[round(100 * price) for price in prices] for prices in values]
        return Tensor("int64", (None,)).encode(f"{name}/cents", cents)

    def read(self, name, stored):
        return stored[f"{name}/cents"] / 100


def picture(n, *shape):
    return np.random.default_rng(n).integers(0, 256, shape, np.uint8)


def file_of(pixels, kind):
    output = io.BytesIO()
    Pillow.fromarray(pixels).save(output, kind)
    return output.getvalue()


def _array(dtype, make):
    return lambda n: (np.array(make(n), dtype)[()],) * 2


def _jpeg(n):
    data = file_of(picture(n, 16, 8 + n, 3), "JPEG")
    return data, np.array(Pillow.open(io.BytesIO(data)))


def _sound(n, *shape):
    samples = np.random.default_rng(n).integers(-(2**15), 2**15, shape, np.int16)
    return samples, samples / np.float32(2**15)


# For each feature, a function from the example's number to (what is yielded, what is read).
KINDS = {
    "n": (Tensor(), lambda n: (n, np.int64(n))),
    "wide": (Tensor("int64", 2), _array("int64", lambda n: [-(2**63) + n, 2**63 - 1])),
    "small": (Tensor("uint8", (2, 1, 3)), _array("uint8", lambda n: np.arange(250 - n, 256 - n).reshape(2, 1, 3))),
    "flag": (Tensor("bool"), _array("bool", lambda n: n % 2)),
    "half": (Tensor("float16", (None,)), _array("float16", lambda n: np.arange(n % 3) / 4)),
    "boxes": (Tensor("float32", (None, 4)), _array("float32", lambda n: np.arange(n % 3 * 4).reshape(-1, 4) / 3)),
    "grid": (Tensor("int32", (None, None)), _array("int32", lambda n: np.full((n % 3, 1 + n % 2), n))),
    "double": (Tensor("float64", raw=True), _array("float64", lambda n: 1700000000.25 + n)),
    "huge": (Tensor("uint64", (None, 2), raw=True), _array("uint64", lambda n: np.full((n % 3, 2), 2**64 - 1 - n))),
    "raw_grid": (Tensor("int16", (2, None), raw=True), _array("int16", lambda n: np.full((2, n % 3), -n))),
    "weight": (Tensor("float32", default=0.5), lambda n: (n or None, np.float32(n or 0.5))),
    "blob": (Tensor("bytes"), lambda n: (b"\xff" * n + b"\0",) * 2),
    "words": (Tensor("string", (None,)), _array(object, lambda n: ["é", "猫"][: n % 3])),
    "text": (Text(), lambda n: ("é" * n,) * 2),
    "ids": (Text(Bytes()), lambda n: ("a" * n, np.array([ord("a") + 2] * n + [1]))),
    "label": (Label(NAMES), lambda n: (NAMES[n % 3], np.int64(n % 3))),
    "labels": (Label(NAMES, many=True), lambda n: (NAMES[: n % 4], np.arange(n % 4))),
    "grey": (Image((4, 5, 1)), lambda n: (picture(n, 4, 5), picture(n, 4, 5, 1))),
    "any_image": (Image(), lambda n: (picture(n, 2 + n, 3, 4),) * 2),
    "photo": (Image((None, None, 3)), _jpeg),
    "mono": (Audio(8000), lambda n: _sound(n, n)),
    "stereo": (Audio(8000, channels=2, samples=3), lambda n: _sound(n, 3, 2)),
    "sparse": (
        Sparse(9),
        lambda n: ({8: 0.5, n: 2} if n else {}, np.float32([0.5, 2]) @ np.eye(9, dtype="f")[[8, n]] * bool(n)),
    ),
    "prices": (Cents(), lambda n: ([1.25] * (n % 3), np.full(n % 3, 1.25))),
}
PLAIN = ["n", "wide", "small", "flag", "half", "boxes", "weight", "blob", "words", "text", "ids", "label", "labels"]


def build(folder, names=KINDS, **settings):
    examples = [{name: KINDS[name][1](n)[0] for name in names} for n in range(COUNT)]
    features = {name: KINDS[name][0] for name in names}
    return problem_of(examples, "every", features=features, splits={"train": 2}).generate_data(folder, **settings)


def expected(name, n):
    return KINDS[name][1](int(n))[1]


def padded(name, numbers):
    values = [expected(name, n) for n in numbers]
    if isinstance(values[0], str | bytes):
        return np.array(values, object)
    fill = {"labels": -1, "words": ""}.get(name, 0)
    batch = np.full(
        (len(values), *np.max([value.shape for value in values], axis=0).astype(int)), fill, values[0].dtype
    )
    for row, value in enumerate(values):
        batch[(row, *map(slice, value.shape))] = value
    return batch


def assert_same(name, got, wanted, text_as_bytes=False):
    if text_as_bytes and name in ("text", "words"):
        wanted = np.frompyfunc(str.encode, 1, 1)(np.array(wanted, object))
    if isinstance(wanted, str | bytes):
        assert got == wanted, name
    else:
        np.testing.assert_array_equal(got, wanted, name, strict=True)
