"""Each format, from real data, read back through tf.data."""

import csv
import gzip
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image as Pillow


def read_with_tf(convert, split="train"):
    def plain(value):
        if isinstance(value, np.ndarray) and value.dtype == object:
            return list(map(plain, value))
        return value.decode() if isinstance(value, bytes) else value

    examples = convert.data.as_tf_dataset(split).as_numpy_iterator()
    return [{name: plain(value) for name, value in example.items()} for example in examples]


def members(path):
    with tarfile.open(path) as archive:
        return {item.name: archive.extractfile(item).read() for item in archive if item.isfile()}


@pytest.fixture(scope="module")
def snli(shared):
    with zipfile.ZipFile(shared / "data/snli/snli_1.0.zip") as archive:
        return [json.loads(line) for line in archive.open("snli_1.0/snli_1.0_dev.jsonl")]


@pytest.fixture(scope="module")
def europarl(shared):
    files = members(shared / "data/wmt/training-parallel-ep-v8.tgz")
    return {name[-2:]: data for name, data in files.items()}


@pytest.fixture(scope="module")
def fashion(shared):
    def read(name, start):
        return np.frombuffer(gzip.decompress((shared / f"data/fashion_mnist/t10k-{name}-ubyte.gz").read_bytes()), "u1")[
            start:
        ]

    return read("images-idx3", 16).reshape(-1, 28, 28)[:1000], read("labels-idx1", 8)[:1000]


@pytest.fixture(scope="module")
def reviews(shared):
    files = members(shared / "data/imdb/aclImdb_v1.tar.gz")
    chosen = sorted(name for name in files if name.split("/")[2:3] in (["pos"], ["neg"]))[::50]
    return {name: files[name].decode() for name in chosen}


def test_csv_of_reviews(convert, reviews):
    table = [[n, name.split("/")[2], len(text) / 4, text] for n, (name, text) in enumerate(reviews.items())]
    with open("reviews.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([["n", "mood", "size", "text"], *table])
    convert.run("reviews.csv", "--label", "mood", "--tokenize", "text", "--vocab-size", "2000")
    rows = map(convert.data.decode, read_with_tf(convert))
    assert [[row[name] for name in ("n", "mood", "size", "text")] for row in rows] == table


def test_csv_of_pixels_with_no_header(convert, fashion):
    images, labels = fashion
    np.savetxt("fashion.csv", np.column_stack([labels, images.reshape(-1, 784)]), "%d", ",")
    convert.run("fashion.csv")
    rows = read_with_tf(convert)
    assert np.array_equal([row["inputs"] for row in rows], images.reshape(-1, 784))
    assert np.array_equal([row["targets"] for row in rows], labels)


def test_tsv_as_it_is_published(convert, shared, snli):
    path = shared / "data/wmt/europarl-excerpt.ro-en.tsv.gz"
    assert "--names" in convert.fails({}, path)
    convert.run(path, "--names", "ro,en")
    lines = gzip.decompress(path.read_bytes()).decode().split("\n")[:-1]
    pairs = [line.split("\t") for line in lines if line.strip()]
    assert [[row["ro"], row["en"]] for row in read_with_tf(convert)] == pairs
    with zipfile.ZipFile(shared / "data/snli/snli_1.0.zip") as archive:
        convert({"a.txt": archive.read("snli_1.0/snli_1.0_dev.txt")})
    assert [row["sentence2"] for row in read_with_tf(convert)] == [row["sentence2"] for row in snli]


def test_jsonl_in_its_archive(convert, shared, snli):
    convert.run(shared / "data/snli/snli_1.0.zip", "--format", "jsonl")
    assert convert.data.splits.keys() == {"train", "dev", "test"}
    assert read_with_tf(convert, "dev") == snli


def test_parquet(convert, snli):
    pq.write_table(pa.Table.from_pylist(snli), "snli.parquet", row_group_size=500, compression="zstd")
    convert.run("snli.parquet")
    assert read_with_tf(convert) == snli


def test_lines_and_parallel(convert, europarl):
    ro, en = (europarl[language].decode().split("\n")[:-1] for language in ("ro", "en"))
    convert({"corpus.en": europarl["en"]})
    assert [row["text"] for row in read_with_tf(convert)] == [line for line in en if line.strip()]
    convert.write({"corpus.ro.xz": europarl["ro"].decode()})
    convert.run("corpus.ro.xz,corpus.en")
    pairs = [{"inputs": a, "targets": b} for a, b in zip(ro, en, strict=True) if a.strip() and b.strip()]
    assert read_with_tf(convert) == pairs


def test_texts(convert, reviews):
    convert.write(reviews)
    convert.run("aclImdb")
    for split in ("train", "test"):
        expected = [(text, int("/pos/" in name)) for name, text in reviews.items() if f"/{split}/" in name]
        assert [(row["text"], row["label"]) for row in read_with_tf(convert, split)] == expected


def test_images(convert, shared):
    import tensorflow as tf

    photos = members(shared / "data/oxford_iiit_pet/images.tar.gz")
    files = {"/".join(name.removeprefix("images/").rsplit("_", 1)): data for name, data in photos.items()}
    convert.write({f"pets/{name}": data for name, data in files.items()})
    convert.run("pets")
    rows, names = read_with_tf(convert), convert.data.features["image/class/label"].names
    assert sorted(row["image/filename"] for row in rows) == sorted(files)
    for row in rows:
        assert row["image/filename"].startswith(names[row["image/class/label"]] + "/")
        original = np.array(Pillow.open(io.BytesIO(files[row["image/filename"]])).convert("RGB"))
        assert np.abs(row["image"].astype(int) - original).mean() < 2  # JPEG decoders round differently.
    records = map(tf.train.Example.FromString, tf.data.TFRecordDataset(convert.data.files("train")).as_numpy_iterator())
    assert {item.features.feature["image/encoded"].bytes_list.value[0] for item in records} == set(files.values())


def test_coco(convert, shared):
    folder = shared / "data/coco"
    convert.run(*sorted(folder.glob("*.zip")))
    assert convert.data.splits == {"train": 50, "dev": 50}
    with zipfile.ZipFile(folder / "annotations_trainval2017.zip") as archive:
        coco = json.load(archive.open("annotations/instances_val2017.json"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for row, image in zip(read_with_tf(convert, "dev"), coco["images"], strict=True):
        boxes = [box for box in coco["annotations"] if box["image_id"] == image["id"]]
        assert row["image"].shape == (image["height"], image["width"], 3)
        assert row["image/object/class/text"] == [names[box["category_id"]] for box in boxes]
        assert row["image/object/is_crowd"].tolist() == [box["iscrowd"] for box in boxes]
        assert row["image/object/bbox/xmin"] * image["width"] == pytest.approx(
            [box["bbox"][0] for box in boxes], abs=0.01
        )


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.pkl"])
def test_arrays(convert, fashion, name):
    import h5py

    arrays = dict(zip(("data", "target"), fashion, strict=True))
    with open(name, "w+b") as file:
        if name == "a.h5":
            with h5py.File(file, "w") as root:
                root.update(arrays)
        else:
            np.savez_compressed(file, **arrays) if name == "a.npz" else pickle.dump(arrays, file)
    convert.run(name)
    rows = read_with_tf(convert)
    assert all(np.array_equal([row[key] for row in rows], array) for key, array in arrays.items())


def test_tfrecords_that_tensorflow_wrote(convert, snli):
    import tensorflow as tf

    examples = []
    with tf.io.TFRecordWriter("theirs", "GZIP") as writer:
        for number, row in enumerate(snli):
            examples.append(example := tf.train.Example())
            example.features.feature["n"].int64_list.value.append(-number)
            example.features.feature["share"].float_list.value.extend([number / 7, 0.1])
            example.features.feature["votes"].bytes_list.value.extend(map(str.encode, row["annotator_labels"]))
            writer.write(example.SerializeToString())
    convert.run("theirs", "--shards", "4", "--shuffle", "--compression", "zlib")
    records = tf.data.TFRecordDataset(convert.data.files("train"), "ZLIB").as_numpy_iterator()
    ours = sorted(
        map(tf.train.Example.FromString, records), key=lambda item: -item.features.feature["n"].int64_list.value[0]
    )
    assert ours == examples
