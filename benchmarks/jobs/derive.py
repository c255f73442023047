"""Deriving half of 273 MB of reviews, as text and as GPT-2 ids, beside the parent's own build."""

from benchmarks.harness import Bench
from benchmarks.jobs.text import COPIES, find_tokenizer, tokenize, write_reviews


def run(bench: Bench) -> None:
    text, parents = write_reviews(bench, COPIES), bench.scratch / "parents"

    def compare(kind: str, *command: object) -> None:
        build = [*map(str, command), "--data-dir", str(bench.out / "parent")]
        theirs = bench.time(build)
        parents.mkdir(exist_ok=True)
        folder = (bench.out / "parent").rename(parents / kind)
        ours = bench.time(bench.script("derive_half.py", folder))
        job = f"derive half of {text.stat().st_size / 1e6:,.0f} MB of reviews by their length, stored as {kind}"
        bench.report(job, ours, "the parent's build", theirs)

    compare("text", *bench.shardwright("convert", text, "--name", "reviews"))
    compare("ids", *tokenize(bench, text, find_tokenizer()))
