import logging
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.plugins.convert import Parquet, from_table
from shardwright.registry import DataError, UsageError

TABLE = pa.table({"x": [0.5, None, 2.0], "y": ["b", "a", "b"], "tags": [["p"], [], ["q", "r"]]})


def test_a_table_gives_the_dataset_of_its_parquet_file(convert):
    pq.write_table(TABLE, "a.parquet")
    data = from_table(TABLE, name="memory", label=["y"], shards=2, workers=2, tmp_dir="tmp")
    assert data.id == Parquet(paths="a.parquet", label=["y"]).generate_data(name="file", shards=2).id
    assert not [name for _, _, names in os.walk("tmp") for name in names if name.endswith(".parquet")]


def test_it_is_stale_exactly_when_the_content_changes(convert, caplog):
    def is_current(table, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "shardwright"):
            from_table(table, name="mine", workers=1, **options)
        return "mine is current" in caplog.text

    assert not is_current(TABLE)
    assert is_current(pa.concat_tables([TABLE[:1], TABLE[1:]]).replace_schema_metadata({"a": "b"}), tmp_dir="other")
    assert is_current(pa.concat_tables([TABLE, TABLE]).combine_chunks()[3:])
    assert not is_current(TABLE.set_column(0, "x", pa.array([0.5, None, 3.0])))
    assert sorted(convert.column("x")) == [[], [0.5], [3.0]]
    assert not is_current(TABLE) and not is_current(TABLE, label=["y"])
    assert not is_current({"train": TABLE, "dev": TABLE[:1]}) and is_current({"dev": TABLE[:1], "train": TABLE})
    assert not is_current({"train": TABLE, "test": TABLE[:1]})
    assert convert.data.splits == {"train": 3, "test": 1}


def test_errors_name_the_table_and_its_row(convert):
    with pytest.raises(DataError, match="the train table, row 2: float32 cannot hold"):
        from_table(pa.table({"v": [0.5, 1700000000.25]}), name="mine")
    for wrong in ([{"v": 1}], {"v": [1]}):
        with pytest.raises(UsageError, match="not a list"):
            from_table(wrong, name="mine")


@pytest.mark.full
def test_a_dataframe_keeps_its_values_and_its_named_index(convert, caplog):
    import pandas as pd

    frame = pd.DataFrame(
        {
            "count": pd.array([2**60 + 1, None], "Int64"),
            "size": pd.Categorical(["small", "large"], ["small", "large"], ordered=True),
            "vector": list(np.eye(2, dtype=np.float32)),
            "month": pd.period_range("1970-02", periods=2, freq="M"),
            "bin": pd.interval_range(0, 2),
        }
    ).rename_axis("row")
    with caplog.at_level(logging.INFO, "shardwright"):
        from_table(frame, name="mine", shuffle=False, workers=1)
    first = {"count": [2**60 + 1], "size": "small", "vector": [1, 0], "month": 1, "bin/left": 0, "bin/right": 1}
    assert convert.rows()[0] == first | {"row": 0} and convert.column("count")[1] == []
    assert "pandas.period" in caplog.text and "size=small,large" in caplog.text
    with pytest.raises(DataError, match="column mixed"):
        from_table(pd.DataFrame({"mixed": [1, "a"]}), name="mine")
