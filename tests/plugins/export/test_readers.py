"""Other tools read every kind of feature from an export, and get our values."""

import json

import numpy as np
import pytest

from shardwright import registry
from shardwright.plugins.video import Video
from support import exports
from support.builds import problem_of
from support.chat_models import write_model
from support.every_feature import NAMES
from support.exports import KINDS, assert_equal
from support.images import moving_square, video_of

pytestmark = pytest.mark.full
IN_A_TAR = [name for name in KINDS if name != "frames"]


def test_datasets_reads_parquet(every, tmp_path):
    every.export(tmp_path / "out", "parquet", shard_size="4KB")
    assert len(exports.shards_of(tmp_path / "out", "train")) > 2
    loaded = exports.load_with_datasets(tmp_path / "out")
    assert list(loaded) == ["train", "dev"]
    for split in loaded:
        assert_equal(loaded[split], every[split])
    features = loaded["train"].features
    assert features["label"].names == features["labels"].feature.names == NAMES
    assert features["steps"]["move"].feature.names == ["down", "up"]
    assert loaded["train"][1]["user"]["my pet"]["photo"].size == loaded["train"][1]["frames"][0].size == (2, 2)


def test_datasets_knows_the_sample_rate(every, tmp_path):
    import datasets

    every.export(tmp_path / "out", "parquet", columns=["mono", "video"])
    features = datasets.load_dataset(str(tmp_path / "out"))["dev"].features
    assert features == {"mono": datasets.Audio(sampling_rate=8000), "video": datasets.Video()}


def test_mlcroissant_reads_parquet(every, tmp_path):
    every.export(tmp_path / "out", "parquet", shard_size="4KB")
    for split in every.splits:
        assert_equal(exports.read_with_croissant(tmp_path / "out", split), every[split], skip=["grey_as_rgb"])


def test_webdataset_and_datasets_read_tars(every, tmp_path):
    every.export(folder := tmp_path / "out", "webdataset", columns=IN_A_TAR, shard_size="4KB")
    loaded = exports.load_with_datasets(folder)
    assert loaded["train"].features["label.cls"].names == NAMES
    for split in every.splits:
        view = every[split]
        assert_equal(exports.read_with_webdataset(folder, view), view, only=IN_A_TAR, skip=["grey_as_rgb"])
        assert_equal(exports.rename_members(loaded[split], view), view, only=IN_A_TAR)


def test_grain_reads_the_same_records(every, tmp_path):
    every.export(tmp_path / "out", "arrayrecord", shard_size="4KB")
    assert exports.read_with_grain(tmp_path / "out", "train") == every["train"].records(range(exports.COUNT))
    every.export(tmp_path / "some", "arrayrecord", columns=["n", "half"])
    parsed = map(registry.parse_example, exports.read_with_grain(tmp_path / "some", "train"))
    assert_equal(parsed, every["train"], only=["n", "half"])


def test_tfds_decodes_each_key(every, tmp_path):
    every.export(tmp_path / "out", "arrayrecord", shard_size="4KB")
    source = exports.run_card(tmp_path / "out")["data"]["train"]
    assert source.dataset_info.features["label"].names == NAMES
    same = [*exports.every_feature.PLAIN, "double", "huge", "raw_ids", "unlabelled", "mono"]
    keys = {name: name for name in same} | {
        name: f"{name}/encoded" for name in ("photo", "grey", "mask", "any_image", "deep", "grey_as_rgb")
    }
    assert_equal(({name: e[key] for name, key in keys.items()} for e in source), every["train"], only=keys)
    assert source[2]["steps/action"].tolist() == every["train"][2]["steps"]["action"].tolist()


@pytest.mark.parametrize(("size", "dtype"), [(300, np.uint16), (70_000, np.int32)])
@pytest.mark.parametrize("raw", [False, True])
def test_megatron_reads_ids(tmp_path, size, dtype, raw):
    (file := tmp_path / "words.txt").write_text("".join(f"w{n}\n" for n in range(size)))
    rows = [np.random.default_rng(n).integers(0, size, n % 5) for n in range(20)] + [[size - 1]]
    features = {"ids": registry.Ids(registry.Tokens(path=file), raw=raw)}
    data = problem_of([{"ids": row} for row in rows], features=features).generate_data(workers=1)
    data.export(tmp_path / "out", "megatron", shard_size=300)
    found = exports.read_with_megatron(tmp_path / "out", "train")
    assert_equal(({"ids": ids} for ids in found), data["train"])
    assert found[0].dtype == dtype


@pytest.mark.parametrize("settings", [{}, {"pack_examples": 128}], ids=["plain", "packed"])
def test_a_chat_keeps_its_ids_and_mask(tmp_path, settings):
    chats = [[{"role": "user", "content": "the cat"}, {"role": "assistant", "content": "sat " * n}] for n in (1, 2, 3)]
    features = {"chat": registry.Chat(registry.HuggingFace(write_model(tmp_path / "model", "llama", None)))}
    data = problem_of([{"chat": chat} for chat in chats], features=features).generate_data(workers=1, **settings)
    view = data["train"]
    assert view[0]["chat"]["loss_mask"].any()
    for to in ("parquet", "webdataset", "arrayrecord"):
        data.export(tmp_path / to, to)
    assert_equal(exports.load_with_datasets(tmp_path / "parquet")["train"], view)
    assert_equal(exports.read_with_croissant(tmp_path / "parquet", "train"), view)
    assert_equal(exports.read_with_webdataset(tmp_path / "webdataset", view), view)
    assert_equal(exports.run_card(tmp_path / "arrayrecord")["data"]["train"], view)
    assert len(list((tmp_path / "parquet" / "vocab").iterdir())) == len(data.manifest.vocabularies)
    with pytest.raises(registry.UsageError, match="'chat' cannot be exported"):
        data.export(tmp_path / "megatron", "megatron")


def test_users_text_stays_text_in_the_card(tmp_path):
    from markdown_it import MarkdownIt

    nasty = [
        "---",
        "a: b\n---\n# c",
        "<script>x</script> &amp; ![i](u)",
        "``` | *b* _i_ \\",
        "😀\u2028\x85\"'",
        "1. no",
    ]
    problem = problem_of(
        [{"../<b>x": n, "A|`": "t"} for n in range(len(nasty))],
        features={"../<b>x": registry.Label(nasty), "A|`": registry.Text()},
        __doc__="\n\n".join(nasty),
        license=nasty[2],
        citation="```\n<img src=x>",
    )
    data = problem.generate_data(workers=1)
    data.export(tmp_path / "out", "webdataset")
    assert exports.load_with_datasets(tmp_path / "out")["train"].features["b_x.cls"].names == nasty
    body = (tmp_path / "out" / "README.md").read_text(encoding="utf-8").split("\n---\n", 1)[1]
    tokens = MarkdownIt().enable("table").parse(body)
    lines = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for line in lines for part in line} == {"text"}
    shown = {"".join(part.content for part in line) for line in lines}
    assert {"---", "a: b --- # c", nasty[2], nasty[3], "1. no", "../<b>x", "A|`", f"License: {nasty[2]}"} <= shown
    assert [token.content for token in tokens if token.type == "fence"][-1] == "```\n<img src=x>\n"
    data.export(tmp_path / "parquet", "parquet")
    assert_equal(exports.read_with_croissant(tmp_path / "parquet", "train"), data["train"])
    assert json.loads((tmp_path / "parquet" / "croissant.json").read_text())["license"] == nasty[2]


def test_the_card_is_enough_to_read_episodes(tmp_path):
    step = {"camera": np.zeros((2, 2, 3), np.uint8), "pose": np.eye(2)}
    steps = registry.Sequence({"camera": registry.Image(), "pose": registry.Tensor("float32", (2, 2))})
    features = {"task": registry.Text(registry.Bytes()), "steps": steps}
    data = problem_of([{"task": "é", "steps": [step] * 3}], features=features).generate_data(workers=1)
    data.export(folder := tmp_path / "out", "parquet")
    card, train = (folder / "README.md").read_text().replace("\\", ""), exports.run_card(folder)["data"]["train"]
    assert "FOLDER as the path" in card
    assert "UTF-8 plus 2" in card and bytes(id_ - 2 for id_ in train[0]["task"][:-1]).decode() == "é"
    assert "example['steps']['camera']" in card and len(train[0]["steps"]["camera"]) == 3
    assert "flatten()" in card and train.flatten().with_format("numpy")[0]["steps.pose"].shape == (3, 2, 2)


@pytest.mark.parametrize("settings", [{}, {"upright": False}, {"bits": 16}])
def test_images_that_datasets_reads_differently_get_a_warning(tmp_path, caplog, settings):
    from PIL import Image

    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (4, 2), "teal").save(value := tmp_path / "turned.png", exif=exif)
    value = np.full((2, 4, 3), 40000, np.uint16) if "bits" in settings else value
    data = problem_of([{"x": value}], features={"x": registry.Image(**settings)}).generate_data(workers=1)
    data.export(folder := tmp_path / "out", "parquet")
    differs = not np.array_equal(exports.run_card(folder)["data"]["train"][0]["x"], data["train"][0]["x"])
    assert differs == bool(settings)
    assert ("decode=False" in caplog.text) == ("decode=False" in (folder / "README.md").read_text()) == differs


def test_a_matroska_file_keeps_its_extension(tmp_path):
    examples = [{"clip": video_of(moving_square(2), "matroska")}]
    problem_of(examples, features={"clip": Video()}).generate_data(workers=1).export(tmp_path / "out", "webdataset")
    assert "clip.mkv" in exports.load_with_datasets(tmp_path / "out")["train"].features


@pytest.mark.parametrize(("to", "suffix"), [("parquet", ""), ("webdataset", ".json")])
def test_datasets_never_gives_an_earlier_export_from_its_cache(tmp_path, to, suffix):
    for value, column in ((1, "a"), (2, "a"), (2, "b")):
        data = problem_of([{"a": value, "b": -value}]).generate_data(workers=1, force=True)
        data.export(tmp_path / "out", to, columns=[column], force=True)
        assert exports.load_with_datasets(tmp_path / "out")["train"][0][column + suffix] == data["train"][0][column]
