"""Make a build of tiny examples (`build FOLDER SHARDS`), or load it from a step (`load FOLDER STEP BATCHES`).

Generating 100 million examples would take minutes, so all shards are hard links to one. The index has its full size.

Loading prints the process's own memory in bytes, and then the seconds. That leaves out the pages of the mapped index,
which are the system's file cache.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas  # noqa: F401  Arrow imports it on first use, and imports are not timed.
import psutil

from shardwright import registry
from shardwright.registry import Loader
from shardwright.registry.dataset.index import index_name, join_indexes
from shardwright.registry.dataset.manifest import Split

SHARD, BATCH = 10**6, 512


class Tiny(registry.Problem):
    features = {"n": registry.Tensor("int64")}

    def generator(self, split, context):
        yield registry.Batch({"n": np.arange(SHARD)})


def build(folder, count):
    seed = Tiny().generate_data(folder.parent / "seed", folder.parent / "tmp", shuffle=False, shards=1)
    folder.mkdir()
    shards = [replace(seed.manifest.shards[0], file=f"tiny-train-{n:05}-of-{count:05}") for n in range(count)]
    for shard in shards:
        os.link(seed.files("train")[0], folder / shard.file)
    index = index_name("tiny", "train")
    files = {index: {"sha256": join_indexes([seed.locate(index)] * count, str(folder / index))}}
    manifest = replace(seed.manifest, splits={"train": Split(shards)}, files=files)
    (folder / "tiny.manifest.json").write_bytes(manifest.to_bytes())


def load(folder, step, batches):
    start, peak, process = time.perf_counter(), 0, psutil.Process()
    loader = Loader(registry.load("tiny", folder)["train"], BATCH, epochs=None)
    for number in range(step, step + batches):
        assert len(loader[number]["n"]) == BATCH
        memory = process.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
    print(peak, time.perf_counter() - start)


if __name__ == "__main__":
    action, folder, *numbers = sys.argv[1:]
    {"build": build, "load": load}[action](Path(folder), *map(int, numbers))
