"""Adding a tenth to the corpus of the job `text` with `--incremental`, beside a full build of both."""

from itertools import islice

from benchmarks.harness import Bench
from benchmarks.jobs.text import COPIES, find_tokenizer, tokenize, write_reviews


def run(bench: Bench) -> None:
    (corpus := bench.scratch / "corpus").mkdir()
    old = write_reviews(bench, COPIES).rename(corpus / "old.jsonl")
    plain = tokenize(bench, corpus, find_tokenizer())
    incremental = [*plain, "--incremental", "--data-dir", bench.out / "tmp" / "data"]  # `given` restores that folder.
    first = bench.time(incremental, once=True)
    before = (bench.out / "tmp").rename(bench.scratch / "before")
    with open(old, "rb") as lines:
        tenth = sum(1 for _ in lines) // 10
        lines.seek(0)
        (corpus / "new.jsonl").write_bytes(b"".join(islice(lines, tenth)))
    size = f"{old.stat().st_size / 1e6:,.0f} MB"
    bench.report(f"the first `--incremental` build of {size} of JSON Lines", first)
    bench.report("add a tenth to it", bench.time(incremental, given=before), "a full build", bench.time(plain))
