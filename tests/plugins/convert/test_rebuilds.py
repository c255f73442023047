"""What a second run does to a build: one that fails, and one that finds a build of version 0.1."""

import dataclasses
import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.plugins.convert import Parquet


def make_released(convert):
    """Rewrite the manifest in format 1, which does not list the rejects file."""
    path = Path(convert.data.data_dir, "mine.manifest.json")
    path.write_bytes(dataclasses.replace(convert.data.manifest, format=1, files={}).to_bytes())


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("bad_rows", ["", "5\n6\n"])
def test_a_failed_rebuild_keeps_the_published_rejects(convert, is_released, bad_rows):
    convert({"a.csv": "n,text\n1,ab\n2\n3,cd\n"}, "--on-error", "skip")
    if is_released:
        make_released(convert)
    flags = "--on-error", "skip", "--tokenize", "text", "--vocab", "bytes", "--max-length", "1"
    assert "no examples" in convert.fails({"a.csv": "n,text\n1,ab\n3,cd\n4,ef\n" + bad_rows}, *flags)
    assert [reject["line"] for reject in convert.rejects] == [3]
    convert({"a.csv": "n,text\n1,ab\n"}, "--on-error", "skip")
    assert not Path(convert.data.data_dir, "mine.rejects.jsonl").exists()


@pytest.mark.parametrize(
    ("values", "flags", "warning"),
    [
        ([datetime.datetime(9999, 12, 31)], [], "INT96"),
        ([[b"abc"]], ["--type", "v=json"], "the bytes of 'v'"),
        ([[b"abc"]], [], None),
    ],
)
def test_a_released_build_warns_if_a_correction_may_affect_it(convert, values, flags, warning):
    pq.write_table(pa.table({"v": values}), "a.parquet", use_deprecated_int96_timestamps=True)
    convert.run("a.parquet", *flags)
    assert "--force" not in convert.err
    make_released(convert)
    convert.run("a.parquet", *flags)
    assert "mine is current" in convert.out
    assert (warning in convert.err and "--force" in convert.err) if warning else "--force" not in convert.err
    convert.run("a.parquet", *flags, "--force")
    assert "--force" not in convert.err


def test_the_warning_is_given_in_python_too(convert, caplog):
    pq.write_table(pa.table({"v": [b"abc"]}), "a.parquet")
    problem = Parquet(paths="a.parquet", types={"v": "json"})
    problem.generate_data(name="mine", workers=1)
    make_released(convert)
    problem.generate_data(name="mine", workers=1)
    assert "the bytes of 'v'. --force" in caplog.text
