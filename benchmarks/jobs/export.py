"""Exporting packed GPT-2 ids in each format, beside the time that building them took."""

from benchmarks.harness import Bench
from benchmarks.jobs.text import COPIES, find_tokenizer, tokenize, write_reviews


def run(bench: Bench) -> None:
    built = bench.time([*tokenize(bench, write_reviews(bench, COPIES), find_tokenizer()), "--pack", "1024"], once=True)
    data = (bench.out / "data").rename(bench.scratch / "data")
    for to in ("parquet", "arrayrecord", "megatron", "webdataset"):
        command = bench.shardwright("export", "reviews", "--data-dir", data, "--to", to, "-o", bench.out / to)
        bench.report(f"export the packed ids `--to {to}`", bench.time(command), "building them", built)
