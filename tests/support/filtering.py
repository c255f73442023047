"""Texts with known overlaps, and what a build says that it dropped."""

import json
import random
from pathlib import Path

import numpy as np

from shardwright import registry
from support.builds import column, problem_of


def words(count, start=0):
    """A text that shares no word with one from another range."""
    return " ".join(f"w{number}" for number in range(start, start + count))


def build_texts(texts, folder=None, **settings):
    """Build a list of texts, or a dict's list for each split."""
    by_split = texts if isinstance(texts, dict) else {"train": texts}
    examples = {split: [{"text": text} for text in own] for split, own in by_split.items()}
    problem = problem_of(examples, features={"text": registry.Text()})
    return problem.generate_data(folder, workers=1, shuffle=False, **settings)


def texts_of(data, split="train"):
    return column(data, split, "text")


def dropped(data):
    return list(map(json.loads, Path(data.locate(f"{data.name}.filtered.jsonl")).read_bytes().splitlines()))


def every_filter(folder):
    """Return a problem in which each kind of filter has work to do, and the settings that ask for the rest of them.

    It is defined in here so that it reaches a cluster's workers by value.
    """

    class NoSevens(registry.Filter):
        feature = "n"

        def keep(self, batch):
            return np.asarray(batch.columns["n"]) % 70 != 7

    class Pages(registry.Problem):
        splits = {"train": 3, "dev": 1}
        features = {"text": registry.Text(registry.Tokens()), "n": registry.Tensor()}
        example_filters = [NoSevens()]

        def parts(self, split, context):
            return range(6 if split == "train" else 2)

        def generator(self, split, context):
            for _ in range(200 if split == "train" else 40):
                start = 100 * random.randrange(900)
                text = " ".join(f"w{n % 997} v{n // 997}" for n in range(start, start + random.randrange(26, 30)))
                yield {"text": text, "n": random.randrange(700), "url": random.randrange(4000)}

    tests = Path(folder, "tests.txt")
    tests.write_text(
        "\n".join(" ".join(f"W{n % 997}, V{n // 997}" for n in range(s, s + 7)) for s in range(0, 4000, 100))
    )
    return Pages(), {"dedupe_key": "url", "near_dedupe": "text", "decontaminate": tests, "dedupe": True}
