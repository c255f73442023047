"""Many documents of six words. They are short so that the filters' own memory shows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright import registry
from shardwright.registry import Context, Examples

PART, BATCH = 10**6, 10**4


@registry.register
class Documents(registry.Problem):
    count: int
    distinct: int
    features = {"text": registry.Text()}
    splits = {"train": 16}

    def parts(self, split: str, context: Context) -> range:
        return range(0, self.count, PART)

    def generator(self, split: str, context: Context) -> Examples:
        stop = min(context.part + PART, self.count)
        for start in range(context.part, stop, BATCH):
            numbers = pa.array(np.arange(start, min(start + BATCH, stop)) % self.distinct).cast("string")
            yield registry.Batch({"text": pc.binary_join_element_wise("this is page", numbers, "of many", " ")})
