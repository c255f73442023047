"""TFDS's builders as problems."""

import hashlib
import importlib
import shutil
import sys

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import DownloadError, UsageError
from shardwright.registry.testing import write_source
from support.builds import contents, shardwright
from support.every_feature import picture
from support.servers import serve

BUILDER = """
import tensorflow_datasets as tfds

class ToyPoems(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("2.1.0")
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name="plain"), tfds.core.BuilderConfig(name="loud")]
    url_infos = {URL: tfds.download.checksums.UrlInfo(tfds.core.utils.Size(SIZE), SHA256, "poems.zip")}

    def _info(self):
        features = {"id": tfds.features.Text(), "line": tfds.features.Text(), "mood": tfds.features.ClassLabel()}
        return tfds.core.DatasetInfo(builder=self, description="Poems.", features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        self.info.features["mood"].names = ["sad", "glad"]
        folder = manager.download_and_extract(URL)
        return {"train": self._generate_examples(folder / "a"), "held-out": self._generate_examples(folder / "b")}

    def _generate_examples(self, path):
        for n, line in enumerate(path.read_text().splitlines()):
            yield n, {"id": str(n), "line": line.upper() if self.builder_config.name == "loud" else line, "mood": n - 1}
"""


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(tmp_path / "mirror") as server:
        yield server


@pytest.fixture
def poems(tfds, tmp_path, upstream):
    """The file of a builder whose download is served from tmp_path/mirror."""
    write_source(archive := tmp_path / "mirror/poems.zip", {"a": "one\ntwo\nthree é\n", "b": "four\n"})
    pins = f"SIZE, SHA256 = {archive.stat().st_size}, {hashlib.sha256(archive.read_bytes()).hexdigest()!r}"
    (file := tmp_path / "poems.py").write_text(f"URL = '{upstream.url}/poems.zip'\n{pins}\n{BUILDER}", "utf-8")
    return file


@pytest.fixture
def imported(poems, tfds, monkeypatch):
    tfds.core.registered._DATASET_REGISTRY.pop("toy_poems", None)
    monkeypatch.syspath_prepend(poems.parent)
    monkeypatch.delitem(sys.modules, "poems", raising=False)
    importlib.import_module("poems")


def decoded(data, split):
    return sorted((data.decode(example) for example in data.examples(split)), key=lambda example: example["id"])


def test_a_config_with_a_vocabulary(imported, tmp_path):
    problem = registry.get("tfds:toy_poems/loud", vocab_size=300, tokenize="line")
    data = problem.generate_data(mirror=tmp_path / "mirror")
    assert data.splits == {"train": 3, "held_out": 1}
    assert (data.manifest.problem["version"], data.manifest.problem["description"]) == ("2.1.0", "Poems.")
    assert decoded(data, "train") == [
        {"id": "0", "line": "ONE", "mood": None},
        {"id": "1", "line": "TWO", "mood": "sad"},
        {"id": "2", "line": "THREE É", "mood": "glad"},
    ]
    example = next(data.examples("held_out"))
    assert (example["id"], example["line"].tolist()) == ("0", [*data.vocab("line").encode("FOUR"), 1])
    again = problem.generate_data(tmp_path / "again", tmp_path / "tmp", mirror=tmp_path / "mirror", workers=2)
    assert contents(again.data_dir) == contents(data.data_dir)


def test_offline_names_the_missing_file_and_then_uses_it(imported, tmp_path, upstream):
    with pytest.raises(DownloadError, match=r"(?s)offline.*poems\.zip"):
        registry.get("tfds:toy_poems").generate_data(tmp_dir=tmp_path / "empty")
    data = registry.get("tfds:toy_poems").generate_data(tmp_dir=tmp_path / "mirror")
    assert (data.name, decoded(data, "train")[0]["line"]) == ("tfds_toy_poems", "one")
    assert not upstream.requests


def test_a_pin_that_only_the_download_manager_knows(imported, tfds, tmp_path, monkeypatch):
    builder = sys.modules["poems"].ToyPoems
    monkeypatch.setattr(tfds.download.checksums, "get_all_url_infos", builder.url_infos.copy)
    monkeypatch.setattr(builder, "url_infos", None)
    assert registry.get("tfds:toy_poems").generate_data(mirror=tmp_path / "mirror").splits["train"] == 3
    write_source(tmp_path / "other/poems.zip", {"a": "changed\n", "b": "changed\n"})
    with pytest.raises(DownloadError, match="not the pinned file"):
        registry.get("tfds:toy_poems").generate_data(tmp_dir=tmp_path / "other")


def test_online_tfds_downloads_it(imported, upstream):
    assert registry.get("tfds:toy_poems").generate_data(offline=False).splits["train"] == 3
    assert upstream.paths == ["/poems.zip"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tfds:toy_poem", {}, "Did you mean toy_poems"),
        ("tfds:toy_poems/quiet", {}, "quiet"),
        ("tfds:toy_poems:9.0.0", {}, "9.0.0"),
        ("tfds:", {}, "TFDS"),
        ("tfds:toy_poems", {"tokenize": "line"}, "needs vocab_size"),
        ("tfds:toy_poems", {"vocab_size": 300, "tokenize": "lines"}, "Did you mean line"),
    ],
)
def test_invalid_names_and_options(imported, name, options, message):
    with pytest.raises(UsageError, match=message):
        registry.get(name, **options).generate_data()


def test_nested_features_in_a_dataset_that_tfds_has_prepared(tfds):
    f = tfds.features
    kinds = {
        "image": (f.Image(shape=(None, None, 3)), lambda n: picture(n, 2 + n, 2, 3)),
        "depth": (f.Image(shape=(2, 2, 1), dtype=np.uint16), lambda n: np.full((2, 2, 1), 60000 + n, np.uint16)),
        "audio": (f.Audio(), lambda n: np.arange(n + 1)),
        "flag": (f.Scalar(np.bool_), lambda n: n == 1),
        "double": (np.float64, lambda n: n / 4),
        "big": (np.uint64, lambda n: np.uint64(2**64 - 1 - n)),
        "blob": (f.Tensor(shape=(), dtype=np.str_), lambda n: b"\xff\0"),
        "maybe": (f.Tensor(shape=(), dtype=np.int32, optional=True), lambda n: n or None),
        "zipped": (f.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"), lambda n: np.ones((n + 1, 2), "i2")),
        "rows": (f.Sequence(f.Tensor(shape=(2,), dtype=np.float64, encoding="bytes")), lambda n: np.full((n, 2), 0.1)),
        "pair": (f.Translation(["en", "fr"]), lambda n: {"en": "tea", "fr": "thé"}),
        "objects": (
            f.Sequence({"box": f.BBoxFeature(), "kind": f.ClassLabel(names=["a", "b"]), "name": f.Text()}),
            lambda n: [{"box": f.BBox(0.0, 0.0, 0.5, 1.0), "kind": "b", "name": "é"}] * n,
        ),
        "ragged": (f.Sequence(f.Sequence(np.int32)), lambda n: [[n], [], [1, 2]]),
        "steps": (f.Dataset({"reward": np.float32}), lambda n: [{"reward": 0.5}] * n),
        "n": (np.int64, lambda n: n),
    }

    class ToyNested(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=f.FeaturesDict({k: v[0] for k, v in kinds.items()}))

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from ((n, {name: make(n) for name, (_, make) in kinds.items()}) for n in range(3))

    ToyNested().download_and_prepare()
    ToyNested._split_generators = None  # It must not run again.
    data = registry.get("tfds:toy_nested").generate_data()
    assert data.splits == {"train": 3}
    for example in data.examples():
        n = int(example["n"])
        for name in ("image", "depth", "audio", "flag", "double", "big", "zipped", "rows"):
            np.testing.assert_array_equal(example.pop(name), kinds[name][1](n), name, strict=True)
        rest = {name: getattr(value, "tolist", lambda v=value: v)() for name, value in data.decode(example).items()}
        assert rest == {
            "blob": b"\xff\0",
            "maybe": n or -(2**31),
            "pair/en": "tea",
            "pair/fr": "thé",
            "objects/box": [[0, 0, 0.5, 1]] * n,
            "objects/kind": ["b"] * n,
            "objects/name": ["é"] * n,
            "ragged/ragged_flat_values": [n, 1, 2],
            "ragged/ragged_row_lengths_0": [1, 0, 2],
            "steps/reward": [0.5] * n,
            "n": n,
        }
    data = registry.get("tfds:toy_nested", nested=True, vocab_size=300, tokenize="objects/name").generate_data()
    assert data.features.keys() == kinds.keys()
    for example in data.examples():
        n, decoded = int(example["n"]), data.decode(example)
        for name in ("image", "depth", "audio", "flag", "double", "big", "zipped", "rows"):
            np.testing.assert_array_equal(example[name], kinds[name][1](n), name, strict=True)
        assert decoded["pair"] == {"en": "tea", "fr": "thé"}
        assert example["objects"]["name"].dtype == np.int64
        assert (decoded["objects"]["kind"], decoded["objects"]["name"]) == (["b"] * n, ["é"] * n)
        assert example["objects"]["box"].tolist() == [[0, 0, 0.5, 1]] * n
        assert [row.tolist() for row in example["ragged"]] == [[n], [], [1, 2]]
        assert example["steps"]["reward"].tolist() == [0.5] * n


@pytest.mark.full
def test_the_command(poems, tmp_path):
    arguments = "build", "tfds:toy_poems", "--import", poems, "--mirror", tmp_path / "mirror"
    assert shardwright(*arguments).stdout.startswith("tfds_toy_poems is built")
    assert shardwright(*arguments).stdout.startswith("tfds_toy_poems is current")


def test_fashion_mnist_equals_our_own(tfds, shared, tmp_path):
    for file in (shared / "data/fashion_mnist").iterdir():
        shutil.copy(file, tmp_path / file.name)
        shutil.copy(file, tmp_path / f"fashion-{file.name}")
    theirs, ours = (
        registry.get(name).generate_data(tmp_dir=tmp_path, trust_local=True)
        for name in ("tfds:fashion_mnist", "fashion_mnist")
    )

    def pairs(data, label):
        return sorted((example["image"].tobytes(), data.decode(example)[label]) for example in data.examples("test"))

    assert theirs.splits == {"train": 60000, "test": 10000}
    assert pairs(theirs, "label") == pairs(ours, "image/class/label")
