"""The main jobs, on small files in the current folder, with their results checked. Needs no TensorFlow and no extra."""

import csv
import gzip
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard
from PIL import Image

from shardwright import registry

WORDS = [f"word{number}" for number in range(500)]
ROWS = [
    {"id": n, "text": " ".join(np.random.default_rng(n).choice(WORDS, 40)) + " é", "score": n / 4, "kind": "ab"[n % 2]}
    for n in range(200)
]


def shardwright(command: str) -> None:
    subprocess.run(["shardwright", *command.split()], check=True)


def column(name: str, key: str) -> list:
    return [example[key] for example in registry.load(name).examples()]


def convert_tables() -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, list(ROWS[0]))
    writer.writeheader()
    writer.writerows(ROWS)
    Path("rows.csv.gz").write_bytes(gzip.compress(table.getvalue().encode("utf-16")))
    nested = [row | {"user": {"tags": [row["id"], 7]}} for row in ROWS]
    Path("rows.jsonl.zst").write_bytes(zstandard.compress("\n".join(map(json.dumps, nested)).encode()))
    pq.write_table(pa.Table.from_pylist(nested), "rows.parquet")
    for name, file in {"csv": "rows.csv.gz", "jsonl": "rows.jsonl.zst", "parquet": "rows.parquet"}.items():
        shardwright(f"convert {file} --name {name} --label kind --no-shuffle --shards 3")
        for key in ("id", "text", "score"):
            assert column(name, key) == [row[key] for row in ROWS], (name, key)
        assert column(name, "kind") == [0, 1] * 100, name
        assert name == "csv" or column(name, "user/tags")[5].tolist() == [5, 7], name


def convert_images() -> None:
    for shade, label in enumerate(["cat", "dog"]):
        Path("pets", label).mkdir(parents=True)
        Image.new("RGB", (8, 8), (shade, 0, 0)).save(f"pets/{label}/0.png")
    shardwright("convert pets --name pets --resize 4x4")
    assert sorted(image[3, 3, 0] for image in column("pets", "image")) == [0, 1]


def filter_and_tokenize() -> None:
    copies = [ROWS[0] | {"text": "The same id."}, ROWS[1] | {"id": 900, "text": ROWS[1]["text"].upper()}]
    Path("pages.jsonl").write_text("\n".join(map(json.dumps, ROWS + copies)))
    Path("quiz.jsonl").write_text(json.dumps({"question": ROWS[2]["text"]}))
    shardwright(
        "convert pages.jsonl --name pages --dedupe-key id --near-dedupe text --decontaminate quiz.jsonl --dedupe "
        "--tokenize text --vocab-size 300 --compression gzip --workers 2"
    )
    assert sorted(column("pages", "id")) == [n for n in range(200) if n != 2]
    shardwright("verify pages")


def load() -> None:
    train = registry.load("parquet")["train"]
    assert train[7]["text"] == ROWS[7]["text"] and train.to_arrow().num_rows == 200
    loader = registry.Loader(train, batch_size=16, seed=1)
    assert sorted(n for batch in loader for n in batch["id"][batch["valid"]]) == list(range(200))
    assert len(registry.Loader(registry.mix({"a": train, "b": train[:9]}), batch_size=8)[1000]["id"]) == 8


def export() -> None:
    shardwright("export parquet --to parquet -o exported")
    assert pq.read_table("exported/data")["text"].to_pylist() == [row["text"] for row in ROWS]
    shardwright("export pets --to webdataset -o tars")
    shardwright("convert tars/data --format webdataset --name pets_again")
    assert registry.load("pets_again").splits == {"train": 2}


if __name__ == "__main__":
    for job in (convert_tables, convert_images, filter_and_tokenize, load, export):
        job()
