import json
import random
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.plugins.convert.formats.tables import jsonl
from shardwright.plugins.convert.rows import block

SHAPES = {
    "top": lambda n: {f"k{n}": 1},
    "nested": lambda n: {"meta": {f"k{n}": 1}},
    "spread": lambda n: {f"m{n % 50}": {f"k{n}": 1}},
    "listed": lambda n: {"meta": [{f"k{n}": 1}]},
}
LAYOUTS = {
    "lines": lambda rows: "".join(f"{json.dumps(row)}\r\n\n" for row in rows).rstrip(),
    "array": lambda rows: json.dumps(rows, indent=1),
    "sequence": lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
}


@pytest.fixture
def peak_memory(monkeypatch):
    """Lower the limit to 1,000 columns. A table of 3,000 rows by as many columns would take 72 MB."""
    monkeypatch.setattr(block, "_MAX_COLUMNS", 1000)

    def measure(work):
        tracemalloc.start()
        try:
            return work(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure


@pytest.mark.parametrize("flags", [[], ["--nested"]])
@pytest.mark.parametrize("shape", SHAPES)
def test_keys_that_are_data_are_refused_before_they_fill_a_table(convert, peak_memory, shape, flags):
    convert({"warm.jsonl": '{"a": 1}'})
    files = {"a.jsonl": LAYOUTS["lines"](map(SHAPES[shape], range(3000)))}
    error, peak = peak_memory(lambda: convert.fails(files, *flags))
    assert "a.jsonl has more than 1,000 columns" in error and peak < 12 * 2**20


@pytest.mark.parametrize("flags", [["--columns", "id"], ["--columns", "meta/a"], ["--type", "meta=json"]])
def test_the_flags_that_the_refusal_names_work(convert, peak_memory, flags):
    convert({"warm.jsonl": '{"a": 1}'})
    files = {"a.jsonl": LAYOUTS["lines"]({"id": n, "meta": {"a": 1, f"k{n}": 1}} for n in range(3000))}
    convert.write(files)
    assert peak_memory(lambda: convert.run("a.jsonl", *flags))[1] < 12 * 2**20
    assert convert.data.manifest.splits["train"].examples == 3000


def test_a_parquet_map_whose_keys_are_data_is_refused(convert, peak_memory):
    maps = pa.array([[(f"k{n}", 1)] for n in range(3000)], pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"meta": maps}), "a.parquet")
    error, peak = peak_memory(lambda: convert.fails({}, "a.parquet"))
    assert "a.parquet has more than 1,000 columns" in error and peak < 30 * 2**20


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sparse_rows_read_the_same_in_smaller_blocks(convert, monkeypatch, layout):
    dice = random.Random(layout)
    rows = [{"id": n, "m": {f"k{dice.randrange(4)}": n}} if n % 17 else 7 for n in range(1, 60)]
    files, results = {"a.json": LAYOUTS[layout](rows)}, []
    for cells in (jsonl._MAX_CELLS, 30):
        monkeypatch.setattr(jsonl, "_MAX_CELLS", cells)
        results.append((convert(files, "--on-error", "skip", "--force"), convert.rejects, convert.skipped))
    assert results[0] == results[1] and len(results[0][0]) == 56


def test_a_csv_header_is_refused_before_any_row_is_read(convert, monkeypatch):
    monkeypatch.setattr(block, "_MAX_COLUMNS", 2)
    files = {"a.csv": "a,b,c\n1,2,3\n4,5\n"}
    assert "a.csv has more than 2 columns" in convert.fails(files)
    assert convert(files, "--columns", "a", "--on-error", "skip") == [{"a": 1}]
