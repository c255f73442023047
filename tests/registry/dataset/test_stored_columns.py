"""Ranges of a split, read as they are stored."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright import registry
from shardwright.registry import DataError, Tensor
from shardwright.registry.dataset.positions import Positions
from shardwright.registry.dataset.stored import parse_stored
from support import every_feature
from support.builds import numbers, problem_of


@given(st.lists(st.integers(0, 6), min_size=1, max_size=5).filter(sum), st.booleans(), st.data())
def test_runs_cover_a_span_with_the_records_of_its_positions(counts, is_round_robin, data):
    positions = Positions(counts, is_round_robin)
    start = data.draw(st.integers(0, sum(counts) - 1))
    span = range(start, data.draw(st.integers(start + 1, sum(counts))))
    found = [(at, (shard, first + n)) for shard, first, run in positions.find_runs(span) for n, at in enumerate(run)]
    assert sorted(found) == [(at, positions.find(at)) for at in span]


@pytest.mark.parametrize("settings", [{}, {"shuffle": False}, {"compression": "gzip"}])
def test_columns_hold_what_the_records_do(tmp_path, settings):
    view = every_feature.build(tmp_path, **settings)["train[1:6]"]
    view = view.cached(tmp_path / "cache") if "compression" in settings else view
    (columns,) = view.stored_columns()
    for row in range(5):
        stored = registry.parse_example(view.records([row])[0])
        assert {key: c[row].as_py() for key, c in columns.items()} == {key: v.tolist() for key, v in stored.items()}
    assert list(next(view.stored_columns("photo"))) == list(view.features["photo"].keys("photo"))
    assert list(view[:0].stored_columns()) == []


def test_defaults_are_filled_and_misfits_refused():
    records = [registry.serialize_example(example) for example in ({"a": 1}, {"b": 0.5}, {"a": 3})]
    columns = parse_stored({"a": Tensor(default=7), "c": Tensor("string", default="x")}, records)
    assert {key: c.to_pylist() for key, c in columns.items()} == {"a": [[1], [7], [3]], "c": [[b"x"]] * 3}
    for feature, reason in [
        (Tensor(), "lacks the key 'a'"),
        (Tensor("float32"), "holds int64 values"),
        (Tensor("int64", 2, default=[0, 0]), "do not fill the shape"),
    ]:
        with pytest.raises(DataError, match=reason):
            parse_stored({"a": feature}, records)


def test_damage_in_a_range_is_located(tmp_path):
    data = problem_of(numbers(10), shuffle=False).generate_data(tmp_path)
    file, offset = data["train"].locate(4)
    content = bytearray(Path(file).read_bytes())
    content[offset + 14] ^= 1
    Path(file).write_bytes(content)
    with pytest.raises(DataError, match=f"offset {offset}: the record fails its CRC"):
        list(data["train"].stored_columns())
