"""Write the same examples for Shardwright, Hugging Face datasets and Grain: KIND FOLDER SOURCE COUNT

`tokens` is rows of 1,024 GPT-2 ids of IMDB's reviews, and `jpegs` is the photos in a zip file. Both repeat their
source up to COUNT. The peers store ids as uint16.
"""

import sys
import tarfile
import zipfile
from itertools import cycle, islice
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
from array_record.python.array_record_module import ArrayRecordWriter
from huggingface_hub import hf_hub_download

from shardwright import registry

ROW = 1024
REVIEWS = 10_000  # Reading does not depend on the text, and tokenizing all of it would take longer than the benchmark.


def build(name, folder, features, column):
    def generator(self, split, context):
        for start in range(0, len(column), 1024):
            yield registry.Batch(dict.fromkeys(features, column[start : start + 1024]))

    problem = type(name, (registry.Problem,), {"features": features, "splits": {"train": 8}, "generator": generator})
    problem().generate_data(folder, folder / "tmp", name=name, workers=1)


def write_for_grain(folder, records):
    writer = ArrayRecordWriter(str(folder / "grain.array_record"), "group_size:1,uncompressed")
    for record in records:
        writer.write(record)
    writer.close()


def write_tokens(folder, source, count):
    file = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    vocab = registry.HuggingFace(file)
    encoder = vocab.load(Path(file).read_bytes(), file)
    with tarfile.open(source) as archive:
        reviews = islice((member for member in archive if member.name.endswith(".txt")), min(REVIEWS, count))
        ids = np.concatenate(
            [[*encoder.encode(archive.extractfile(r).read().decode()), encoder.eos_id] for r in reviews]
        )
    rows = np.resize(ids.astype(np.uint16), (count, ROW))
    build("raw", folder, {"ids": registry.Ids(vocab, raw=True)}, rows)
    build("lists", folder, {"ids": registry.Ids(vocab)}, rows)
    table = pa.table({"ids": pa.FixedSizeListArray.from_arrays(rows.ravel(), ROW)})
    datasets.Dataset(table, fingerprint="tokens").save_to_disk(folder / "datasets")
    write_for_grain(folder, (row.tobytes() for row in rows))


def write_jpegs(folder, source, count):
    with zipfile.ZipFile(source) as archive:
        files = list(islice(cycle([archive.read(n) for n in archive.namelist() if n.endswith(".jpg")]), count))
    build("jpegs", folder, {"image": registry.Image()}, files)
    features = datasets.Features({"image": datasets.Image(mode="RGB")})
    images = [{"bytes": file, "path": None} for file in files]
    datasets.Dataset.from_dict({"image": images}, features).save_to_disk(folder / "datasets")
    write_for_grain(folder, files)


if __name__ == "__main__":
    datasets.disable_progress_bars()
    kind, folder, source, count = sys.argv[1:]
    {"tokens": write_tokens, "jpegs": write_jpegs}[kind](Path(folder), source, int(count))
