"""Real datasets, read back through other tools in each format that can hold them."""

import numpy as np
import pytest

from shardwright import registry
from shardwright.plugins.convert import HuggingFaceParquet, Lines
from support import exports
from support.exports import assert_equal
from support.images import shared_files
from support.text import built

pytestmark = pytest.mark.full
NAMES = ["imdb", "coco", "nsynth", "packed"]


@pytest.fixture(scope="module")
def builds(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    imdb = built("imdb", folder, shared_files(shared, "imdb"), max_cases=500, shuffle=True, shards=3)
    text = folder / "reviews.txt"
    text.write_text("".join(imdb.decode(example)["inputs"] + "\n" for example in imdb["train"]), encoding="utf-8")
    lines = Lines(paths=text, tokenize=["text"], vocab=imdb.locate("vocab.imdb.8192.subwords"))
    return {
        "imdb": imdb,
        "coco": built("coco_detection", folder, shared_files(shared, "coco")),
        "nsynth": built("nsynth", folder, shared_files(shared, "nsynth"), splits=["test"]),
        "packed": built(lines, folder, name="packed", pack=512, shuffle=True, shards=2),
    }


@pytest.fixture
def data(builds, request):
    return builds[request.param]


def export(data, folder, to, **options):
    """Export in about three shards a split."""
    size = min(split.size for split in data.manifest.splits.values())
    assert data.export(folder / "out", to, shard_size=size // 3, workers=1, **options) == data.splits
    return folder / "out"


@pytest.mark.parametrize("data", NAMES, indirect=True)
def test_parquet(data, tmp_path):
    folder = export(data, tmp_path, "parquet")
    loaded = exports.load_with_datasets(folder)
    back = HuggingFaceParquet(paths=folder).generate_data(name="back", shuffle=False, shards=1, workers=1)
    assert list(loaded) == list(back.splits) == list(data.splits)
    for split in data.splits:
        examples = list(data[split])
        assert_equal(loaded[split], examples)
        assert_equal(exports.read_with_croissant(folder, split), examples)
        assert_equal(back[split], examples)
    for name, feature in data.features.items():
        if isinstance(feature, registry.Label):
            theirs = loaded[split].features[name]
            assert tuple(getattr(theirs, "feature", theirs).names) == back.features[name].names == feature.names


@pytest.mark.parametrize("data", NAMES, indirect=True)
def test_webdataset(data, tmp_path):
    folder = export(data, tmp_path, "webdataset")
    loaded = exports.load_with_datasets(folder)
    for split in data.splits:
        examples = list(data[split])
        assert_equal(exports.read_with_webdataset(folder, data[split]), examples)
        assert_equal(exports.rename_members(loaded[split], data[split]), examples)


@pytest.mark.parametrize("data", NAMES, indirect=True)
def test_arrayrecord(data, tmp_path):
    folder = export(data, tmp_path, "arrayrecord")
    keys = {name: "image/encoded" if name == "image" else name for name in data.features}
    for split, count in data.splits.items():
        assert exports.read_with_grain(folder, split) == data[split].records(range(count))
        source = exports.run_card(folder)["data"][split]
        assert_equal(({name: example[key] for name, key in keys.items()} for example in source), data[split])


@pytest.mark.parametrize(("data", "column"), [("imdb", "inputs"), ("packed", "text")], indirect=["data"])
def test_megatron(data, column, tmp_path):
    folder = export(data, tmp_path, "megatron", columns=[column])
    for split in data.splits:
        found = exports.read_with_megatron(folder, split)
        assert_equal(({column: ids} for ids in found), data[split], only=[column])
        assert found[0].dtype == np.uint16
