"""`--format huggingface`: an export converts back, and so do the files that datasets itself writes."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from shardwright import registry
from shardwright.plugins.convert import HuggingFaceParquet, Parquet
from support import exports
from support.builds import Processes, column, problem_of, shardwright
from support.every_feature import NAMES, file_of, picture

LABEL = {"_type": "ClassLabel", "names": ["no", "yes"]}
FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def convert(path, name="back", settings=None, **options):
    return HuggingFaceParquet(paths=path, **options).generate_data(
        name=name, shuffle=False, **settings or {"workers": 1}
    )


def write(path, features, **columns):
    path.parent.mkdir(exist_ok=True, parents=True)
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table(columns, metadata=metadata), path)
    return path


@pytest.mark.full
def test_every_feature_converts_back(tmp_path):
    every = exports.build(tmp_path / "data")
    every.export(tmp_path / "out", "parquet", shard_size="8KB")
    back = convert(tmp_path / "out", settings={"runner": Processes(2)})
    assert back.splits == every.splits
    for split in every.splits:
        exports.assert_equal(back[split], every[split])
    for name in ("n", "double", "flag", "text", "photo", "grey_as_rgb", "deep", "mask", "stereo", "video", "frames"):
        assert back.features[name] == every.features[name]
    assert list(back.features["label"].names) == list(back.features["labels"].names) == NAMES
    files = ["photo", "mask", "mono", "video"]
    assert back["dev"].to_arrow(files, decode_media=False) == every["dev"].to_arrow(files, decode_media=False)


@pytest.mark.full
def test_the_command_keeps_splits_and_label_names_and_a_rerun_is_current(tmp_path):
    examples = {split: [{"y": "b", "ids": split}, {"y": "a", "ids": ""}] for split in ("train", "test_hard", "test")}
    features = {"y": registry.Label(["b", "unused", "a"]), "ids": registry.Text(registry.Tokens())}
    data = problem_of(examples, features=features).generate_data(workers=1)
    data.export(tmp_path / "out", "parquet")
    command = "convert", tmp_path / "out", "--format", "huggingface", "--name", "back", "--no-shuffle"
    assert "warning" not in shardwright(*command).stderr.lower()
    assert "is current" in shardwright(*command).stdout
    back = registry.load("back")
    assert back.features["y"].names == ("b", "unused", "a")
    for split in examples:
        exports.assert_equal(back[split], data[split])


@pytest.mark.full
def test_files_that_datasets_wrote(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    import datasets

    label = datasets.ClassLabel(names=["z", "a"])
    kinds = {"image": datasets.Image(), "y": label, "objects": [{"kind": label, "area": datasets.Value("float64")}]}
    rows = [
        {
            "image": file_of(picture(n, 2, 3, 3), "PNG"),
            "y": y,
            "objects": [{"kind": 1, "area": 1 / 3}] * n,
            "grid": [[n]],
        }
        for n, y in enumerate([1, -1, None])
    ]
    features = datasets.Features(kinds | {"grid": datasets.Array2D((1, 1), "int32")})
    datasets.Dataset.from_list(rows, features).to_parquet(tmp_path / "hub" / "validation-00000-of-00001.parquet")
    data = convert(tmp_path / "hub")
    assert [example["y"] for example in data["validation"]] == [1, -1, -1]
    last = data["validation"][2]
    assert np.array_equal(last["image"], picture(2, 2, 3, 3))
    assert (last["objects"]["area"].tolist(), last["grid"].tolist()) == ([1 / 3] * 2, [[2]])
    assert data.decode(last)["objects"]["kind"] == ["a", "a"]


def test_options_apply_on_top_of_the_schema(tmp_path):
    images = pa.array([{"bytes": file_of(picture(0, 4, 4), "PNG")}], FILE)
    file = write(tmp_path / "a.parquet", {"y": LABEL, "x": {"_type": "Image"}}, y=[1], x=images, t=["a"], other=[0])
    data = convert(file, columns=["x"], label=["y"], tokenize=["t"], vocab="bytes", resize="2x2")
    example = data["train"][0]
    assert (set(example), example["x"].shape, example["t"].tolist()) == ({"x", "y", "t"}, (2, 2, 1), [99, 1])
    assert column(data, feature="y") == ["yes"]
    assert column(convert(file, "ids", types={"y": "int"}), feature="y") == [1]


def test_an_id_with_no_name_is_a_bad_row(tmp_path):
    file = write(tmp_path / "a.parquet", {"y": LABEL}, y=[1, 2, 0])
    with pytest.raises(registry.DataError, match=r"row 2.*not the id of one of its 2 classes"):
        convert(file)
    assert column(convert(file, on_error="skip"), feature="y") == ["yes", "no"]


def test_shards_that_do_not_belong_together_are_refused(tmp_path, caplog):
    first = write(tmp_path / "hub" / "en" / "train-00000-of-00002.parquet", {"y": LABEL}, y=[1])
    assert convert(tmp_path / "hub").splits == {"train": 1}
    assert "Only 1 of the 2 files" in caplog.text
    shutil.copytree(first.parent, tmp_path / "hub" / "fr")
    with pytest.raises(registry.UsageError, match="two sets of shards"):
        convert(tmp_path / "hub")
    write(first.with_name("test-00000-of-00001.parquet"), {"y": LABEL | {"names": ["yes", "no"]}}, y=[1])
    with pytest.raises(registry.DataError, match="has other features"):
        convert(first.parent)


def test_each_format_points_to_the_other(tmp_path, caplog):
    parquet.write_table(pa.table({"y": [1]}), tmp_path / "plain.parquet")
    with pytest.raises(registry.DataError, match="Pass --format parquet"):
        convert(tmp_path / "plain.parquet")
    (tmp_path / "a.png").write_bytes(file_of(picture(0, 4, 4), "PNG"))
    file = write(tmp_path / "a.parquet", {"x": {"_type": "Image"}}, x=pa.array([{"path": "a.png"}], FILE))
    with pytest.raises(registry.DataError, match="--format parquet --type x/path=image"):
        convert(file)
    caplog.set_level("INFO", "shardwright")
    data = Parquet(paths=file, types={"x/path": "image"}).generate_data(name="paths", workers=1)
    assert data["train"][0]["x/path"].shape == (4, 4, 1)
    assert "--format huggingface" in caplog.text


def test_an_incremental_build_follows_new_files_and_new_names(tmp_path):
    settings, folder = {"workers": 1, "incremental": True}, tmp_path / "hub"
    for names, count in ((["no", "yes"], 1), (["no", "yes"], 2), (["cat", "dog"], 2)):
        for n in range(count):
            write(folder / f"{n}.parquet", {"y": LABEL | {"names": names}}, y=[n], x=pa.array([n or None], pa.int8()))
        data = convert(folder, settings=settings)
        assert sorted(column(data, feature="y")) == names[:count]
        assert sorted(example["x"].tolist() for example in data["train"]) == [[], [1]][:count]
