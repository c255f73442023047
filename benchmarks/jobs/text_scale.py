"""Ten times the text of the job `text`, to show that time grows in proportion and memory does not."""

from benchmarks.harness import Bench
from benchmarks.jobs.text import COPIES, find_tokenizer, tokenize, write_reviews


def run(bench: Bench) -> None:
    tokenizer = find_tokenizer()
    small = bench.time(tokenize(bench, write_reviews(bench, COPIES), tokenizer))
    large = bench.time(tokenize(bench, write_reviews(bench, 10 * COPIES), tokenizer), once=True)
    bench.report("ten times the text to GPT-2 ids", large, f"{large.seconds / small.seconds:.1f} times {small}")
