"""Time one way to read what loading_data.py wrote: JOB LIBRARY FOLDER

JOB is `tokens` or `jpegs`, a shuffled epoch into PyTorch, or `index`, single rows at random. LIBRARY is `datasets`,
`grain`, or the name of a Shardwright build. An epoch is run with no workers and with two, and the faster counts.
"""

import io
import sys
import time
from functools import partial

import numpy as np
import PIL.Image

BATCH, SIZE, LOOKUPS = 64, (224, 224), 20_000


def resize(picture):
    return np.asarray(picture.resize(SIZE, PIL.Image.Resampling.BILINEAR))


def resize_all(batch):
    return {"image": np.stack([resize(picture) for picture in batch["image"]])}


def parse_ids(record):
    return np.frombuffer(record, np.uint16)


def parse_jpeg(record):
    return resize(PIL.Image.open(io.BytesIO(record)).convert("RGB"))


def import_shardwright(name, job, folder):
    """Each of these three returns functions that open the rows, and that make an epoch of them with some workers."""
    from shardwright.registry import Dataset, Loader

    def epoch(rows, workers):
        loader = Loader(rows, BATCH, remainder="drop", image_size=SIZE if job == "jpegs" else None)
        return (batch["image" if job == "jpegs" else "ids"] for batch in loader.torch(workers))

    return lambda: Dataset(name, folder)["train"], epoch


def import_datasets(job, folder):
    import datasets
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    def open_rows():
        rows = datasets.load_from_disk(f"{folder}/datasets")
        return rows.with_transform(resize_all) if job == "jpegs" else rows.with_format("numpy")

    def epoch(rows, workers):
        sampler = BatchSampler(RandomSampler(rows), BATCH, drop_last=True)
        batches = DataLoader(rows, batch_size=None, sampler=sampler, num_workers=workers)
        return (batch["image"] if job == "jpegs" else batch["ids"].long() for batch in batches)

    return open_rows, epoch


def import_grain(job, folder):
    import grain
    import torch

    def open_rows():
        source = grain.sources.ArrayRecordDataSource(f"{folder}/grain.array_record")
        return grain.MapDataset.source(source).map(parse_jpeg if job == "jpegs" else parse_ids)

    def epoch(rows, workers):
        threads = grain.ReadOptions(num_threads=workers, prefetch_buffer_size=2 * workers)
        batches = map(torch.from_numpy, rows.shuffle(0).batch(BATCH, drop_remainder=True).to_iter_dataset(threads))
        return batches if job == "jpegs" else (batch.long() for batch in batches)

    return open_rows, epoch


def time_epoch(open_rows, epoch, workers):
    start = time.perf_counter()
    rows = open_rows()
    assert sum(len(batch) for batch in epoch(rows, workers)) == len(rows) // BATCH * BATCH
    return time.perf_counter() - start


def time_lookups(open_rows):
    start = time.perf_counter()
    rows = open_rows()
    for index in np.random.default_rng(0).integers(len(rows), size=min(LOOKUPS, len(rows))).tolist():
        rows[index]
    return time.perf_counter() - start


if __name__ == "__main__":
    import pandas  # noqa: F401  Arrow imports it on first use, and no library's imports are timed.
    import torch

    torch.set_num_threads(1)
    job, library, folder = sys.argv[1:]
    peers = {"datasets": import_datasets, "grain": import_grain}
    open_rows, epoch = peers.get(library, partial(import_shardwright, library))(job, folder)
    print(time_lookups(open_rows) if job == "index" else min(time_epoch(open_rows, epoch, n) for n in (0, 2)))
