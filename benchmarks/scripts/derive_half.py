"""Keep the reviews whose text has an even length."""

import sys

from shardwright import registry


def keep_half(example):
    return example if len(example["text"]) % 2 == 0 else None


if __name__ == "__main__":
    registry.load("reviews", sys.argv[1]).derive(keep_half).generate_data(name="half")
