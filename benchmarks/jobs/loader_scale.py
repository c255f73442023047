"""The loader's time to its first batch at an early and a late step, and its memory at 1 and 100 million examples."""

import subprocess

from benchmarks.harness import Bench, Measure

FEW, MANY = 1, 100  # Shards of a million examples.
LATE_STEP, BATCHES = 10**9, 500


def run(bench: Bench) -> None:
    def build(count: int) -> None:
        subprocess.run(bench.script("many_examples.py", "build", bench.scratch / str(count), str(count)), check=True)

    def load(count: int, step: int, batches: int) -> Measure:
        command = bench.script("many_examples.py", "load", bench.scratch / str(count), str(step), str(batches))
        outputs = [subprocess.check_output(command).split() for _ in range(bench.repeat)]
        return sorted(Measure(float(seconds), int(peak)) for peak, seconds in outputs)[bench.repeat // 2]

    build(FEW)
    bench.report("the first batch, at step 0", load(FEW, 0, 1), f"at step {LATE_STEP:,}", load(FEW, LATE_STEP, 1))
    build(MANY)
    title = f"{BATCHES} shuffled batches of {FEW} million tiny examples (memory without the file cache)"
    bench.report(title, load(FEW, 0, BATCHES), f"of {MANY} million", load(MANY, 0, BATCHES))
