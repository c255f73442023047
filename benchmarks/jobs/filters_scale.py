"""Filters on 20 million short documents within a memory budget, and on a million copies of one text."""

from benchmarks.harness import SCRIPTS, Bench, Measure

DOCUMENTS, COPIES, MEMORY = 20 * 10**6, 10**6, "1GB"


def run(bench: Bench) -> None:
    def build(count: int, distinct: int, *flags: str) -> Measure:
        problem = [
            "documents",
            "--import",
            SCRIPTS / "documents.py",
            f"--set=count={count}",
            f"--set=distinct={distinct}",
        ]
        return bench.time(bench.shardwright("build", *problem, "--memory", MEMORY, *flags), once=True)

    few, many = (build(count, 1, "--near-dedupe", "text") for count in (COPIES // 4, COPIES))
    bench.report(f"{COPIES:,} copies of one text", many, f"{many.seconds / few.seconds:.1f} times a quarter's {few}")
    for flags in (["--dedupe"], ["--near-dedupe", "text"]):
        job = f"{DOCUMENTS:,} documents, a tenth of them copies, `{flags[0]} --memory {MEMORY}`"
        bench.report(job, build(DOCUMENTS, DOCUMENTS * 9 // 10, *flags))
