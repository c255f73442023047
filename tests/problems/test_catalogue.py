"""docs/datasets.md and the pinned downloads agree with the registry."""

import csv
import re
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry.catalog import claims

PAGE = Path(__file__).parents[2] / "docs" / "datasets.md"
COLUMNS = ["name", "T2T names", "what it is", "splits", "options", "tested on"]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def table_rows():
    lines = PAGE.read_text(encoding="utf-8").splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("| `")]
    return [dict(zip(COLUMNS, cells, strict=True)) for cells in rows if len(cells) == len(COLUMNS)]


def built_in_names():
    return [name for name, (claim, *_) in claims().items() if claim.cls.__module__.startswith("shardwright.problems.")]


def test_the_page_lists_each_built_in_name_once():
    listed = [name for row in table_rows() for name in quoted(row["name"] + row["T2T names"])]
    assert sorted(listed) == built_in_names()


@pytest.mark.parametrize("row", table_rows(), ids=lambda row: row["name"].strip("`"))
def test_a_row_has_the_datasets_splits_and_options(row):
    problem = registry.get(*quoted(row["name"]))
    assert row["splits"] == ", ".join(problem.splits)
    assert quoted(row["options"]) == list(problem.declared_options())
    assert row["tested on"] in ("the full data", "a real excerpt", "a synthetic file")


def test_each_pinned_hash_and_size_is_the_published_one_of_that_url(shared):
    with (shared / "checksums.tsv").open(encoding="utf-8") as file:
        published = {(row["url"], row["sha256"], row["size_bytes"]) for row in csv.DictReader(file, delimiter="\t")}
    problems = [registry.get(name) for name in built_in_names()]
    problems += [registry.get("iwslt2017", pair=pair) for pair in ("de-en", "en-fr", "fr-en", "it-nl")]
    sources = [edition for p in problems for source in p.sources.values() for edition in (source, *source.alternatives)]
    pinned = {(source.url, source.sha256, str(source.size or "")) for source in sources if source.url and source.sha256}
    assert len(pinned) > 20
    assert pinned <= published
