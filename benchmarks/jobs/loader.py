"""Shuffled epochs into PyTorch, and rows by index, beside Hugging Face datasets and Grain. Imports are not timed."""

import importlib.util
import os
import subprocess

from benchmarks.harness import Bench, Unavailable

ROWS, JPEGS = 58_052, 1_024
PEERS = {"datasets": "datasets", "grain": "Grain"}


def run(bench: Bench) -> None:
    if missing := [name for name in ("torch", "tokenizers", *PEERS) if not importlib.util.find_spec(name)]:
        raise Unavailable(f"it needs {', '.join(missing)}")
    os.environ.update(HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

    def compare(job: str, kind: str, titles: dict[str, str]) -> None:
        measures = {
            library: bench.time(bench.script("loading.py", job, library, bench.scratch / kind), self_timed=True)
            for library in (*titles, *PEERS)
        }
        for build, title in titles.items():
            for peer, name in PEERS.items():
                bench.report(title, measures[build], name, measures[peer])

    def write(kind: str, source: os.PathLike[str], count: int) -> None:
        command = bench.script("loading_data.py", kind, bench.scratch / kind, os.fspath(source), str(count))
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    write("tokens", bench.data("imdb") / "aclImdb_v1.tar.gz", ROWS)
    epoch = f"a shuffled epoch of {ROWS:,} rows of 1,024"
    compare("tokens", "tokens", {"raw": f"{epoch} raw ids", "lists": f"{epoch} ids as int64 lists"})
    compare("index", "tokens", {"raw": "20,000 rows of raw ids by index"})
    write("jpegs", bench.data("coco") / "val2017.zip", JPEGS)
    compare("jpegs", "jpegs", {"jpegs": f"a shuffled epoch of {JPEGS:,} JPEGs, resized to 224 × 224"})
