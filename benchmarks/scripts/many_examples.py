"""Build tiny examples (`build FOLDER COUNT`), or load them from a step (`load FOLDER STEP BATCHES`).

Loading prints the process's own memory in bytes, and then the seconds. That leaves out the pages of the mapped index,
which are the system's file cache.
"""

import sys
import time

import numpy as np
import psutil
import pyarrow.compute  # noqa: F401  Imports are not timed.

from shardwright import registry
from shardwright.registry import Loader

PART, BATCH = 10**6, 512


class Tiny(registry.Problem):
    count: int = 0
    features = {"n": registry.Tensor("int64")}

    def parts(self, split, context):
        return list(range(0, self.count, PART))

    def generator(self, split, context):
        yield registry.Batch({"n": np.arange(context.part, min(self.count, context.part + PART)) % 128})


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
    if action == "build":
        count = int(numbers[0])
        Tiny(count=count).generate_data(folder, f"{folder}/tmp", name="tiny", shuffle=False, shards=-(-count // PART))
    else:
        load(folder, *map(int, numbers))
