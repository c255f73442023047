"""`python -m benchmarks [JOB...]`: time Shardwright beside its peers, and print a table. See docs/performance.md."""

from __future__ import annotations

import argparse
import compileall
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import Bench, Unavailable


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--t2t", type=Path, metavar="VENV", help="an environment that has tensor2tensor")
    parser.add_argument("--datatrove", type=Path, metavar="VENV", help="an environment that has datatrove")
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="take the median of N runs")
    asked = parser.parse_args()
    if unknown := set(asked.jobs) - set(known):
        parser.error(f"there is no job {', '.join(sorted(unknown))}")
    shared = Path(data).resolve() if (data := os.environ.get("SHARDWRIGHT_TEST_DATA")) else None
    for folder in ("registry", "problems", "plugins"):  # As an install does.
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)
    print("| job | Shardwright | peer | ratio |\n|---|---|---|---|", flush=True)
    for name in asked.jobs or known:
        with tempfile.TemporaryDirectory(prefix="shardwright-bench-") as scratch:
            bench = Bench(Path(scratch), shared, asked.t2t, asked.repeat, asked.datatrove)
            try:
                importlib.import_module(f"{jobs.__name__}.{name}").run(bench)
            except Unavailable as reason:
                print(f"The rest of {name} is left out: {reason}.", file=sys.stderr)


main()
