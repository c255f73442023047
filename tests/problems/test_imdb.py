import json
import shutil
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

from shardwright import registry
from shardwright.registry.testing import check_problem
from support.builds import column
from support.servers import serve

ARCHIVE = "aclImdb_v1.tar.gz"


def test_reviews_are_labelled_by_their_folders(tmp_path):
    reviews = {
        "aclImdb/train/pos/0_9.txt": " Très bien.\n",
        "aclImdb/train/neg/0_1.txt": "Dull.",
        "aclImdb/train/unsup/0_0.txt": "No label.",
        "aclImdb/test/neg/0_2.txt": "Unseen: 字",
    }
    data = check_problem("imdb", tmp_path, {ARCHIVE: reviews})
    assert [data.decode(example) for example in data.examples("dev")] == [{"inputs": "Unseen: 字", "targets": "neg"}]
    assert sorted(zip(column(data, feature="inputs"), column(data, feature="targets"), strict=True)) == [
        ("Dull.", "neg"),
        ("Très bien.", "pos"),
    ]


def test_imdb_downloads_once_and_tensorflow_reads_it_all(shared, monkeypatch):
    monkeypatch.setenv("SHARDWRIGHT_TRUST_LOCAL", "1")
    with serve(shared / "data" / "imdb") as server:
        monkeypatch.setenv("SHARDWRIGHT_MIRROR", server.url)
        data = registry.get("imdb").generate_data()
        registry.get("imdb").generate_data()
    assert server.paths == [f"/{ARCHIVE}"]
    assert [len(data.files(split)) for split in ("train", "dev")] == [10, 1]
    golden = shared / "golden" / "vocab.sentiment_imdb.8192.subwords"
    assert golden.read_bytes() == Path(data.locate("vocab.imdb.8192.subwords")).read_bytes()
    spec = {"inputs": tf.io.VarLenFeature(tf.int64), "targets": tf.io.FixedLenFeature([], tf.int64)}
    for split in data.splits:
        (records,) = tf.data.TFRecordDataset(data.files(split)).batch(30_000)
        assert tf.math.bincount(tf.io.parse_example(records, spec)["targets"]).numpy().tolist() == [12_500, 12_500]


def test_an_archive_in_tmp_dir_needs_no_request_and_gives_t2ts_bytes_as_ids(shared, tmp_path):
    shutil.copy(shared / "data" / "imdb" / ARCHIVE, tmp_path)
    name = "sentiment_imdb_characters"
    with serve(shared / "data" / "imdb") as server:
        data = registry.get(name).generate_data(tmp_path / "data", tmp_path, mirror=server.url, trust_local=True)
    assert not server.requests
    digest = subprocess.check_output([sys.executable, shared / "digest.py", data.data_dir, name])
    records = [json.loads(digest)[f"{split}: records"] for split in ("train", "dev")]
    assert records == ["3338d22e0ea77f65", "0d30dac69a55f978"]  # Of what tensor2tensor 1.15.7 writes.
