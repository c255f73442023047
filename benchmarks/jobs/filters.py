"""Near duplicates among 10,000 reviews, beside datatrove, and which of them each finds."""

import json
import os
import re
from collections import Counter
from pathlib import Path

from benchmarks.harness import SCRIPTS, Bench, Unavailable
from benchmarks.jobs.text import write_reviews

REVIEWS = 10_000


def run(bench: Bench) -> None:
    lines = write_reviews(bench, 1).read_bytes().splitlines(keepends=True)[:REVIEWS]
    texts, cores = [json.loads(line)["text"] for line in lines], len(os.sched_getaffinity(0))
    (folder := bench.scratch / "reviews").mkdir()
    for n in range(cores):  # datatrove reads a file with one core.
        (folder / f"{n:04}.jsonl").write_bytes(b"".join(lines[n * REVIEWS // cores : (n + 1) * REVIEWS // cores]))

    job = f"near duplicates among {REVIEWS:,} reviews"
    ours = bench.time(bench.shardwright("convert", folder, "--name", "reviews", "--near-dedupe", "text"))
    we_drop = Counter(texts[row["example"]] for row in read_rows(bench.out / "data" / "reviews.filtered.jsonl"))
    if bench.datatrove_env is None:
        bench.report(job, ours)
        raise Unavailable("it needs datatrove: give --datatrove")
    python = bench.datatrove_env / "bin" / "python"
    theirs = bench.time([python, SCRIPTS / "minhash_with_datatrove.py", folder, bench.out], once=True)
    they_drop = Counter(texts) - Counter(row["text"] for file in bench.out.glob("kept/*") for row in read_rows(file))
    bench.report(job, ours, "datatrove", theirs)
    print(
        f"| the reviews that go | {describe_drops(we_drop, texts)} | datatrove: {describe_drops(they_drop, texts)} | |"
    )


def read_rows(file: Path) -> list[dict]:
    return list(map(json.loads, file.read_bytes().splitlines()))


def describe_drops(drops: Counter[str], texts: list[str]) -> str:
    """Count dropped reviews by their exact similarity to the nearest that stays. Either of a pair may stay."""
    kept = list(map(shingles, Counter(texts) - drops))
    nearest = [
        max((shared := len(own & other)) / (len(own) + len(other) - shared) for other in kept)
        for own in map(shingles, drops.elements())
    ]
    close, middling = (sum(low <= one < high for one in nearest) for low, high in ((0.8, 2), (0.65, 0.8)))
    return f"{close} at a similarity of 0.8 or more, {middling} from 0.65, {len(nearest) - close - middling} below"


def shingles(text: str) -> set[int]:
    words = re.findall(r"[^\W_]+", text.casefold())
    return {hash(tuple(words[start : start + 5])) for start in range(max(1, len(words) - 4))}
