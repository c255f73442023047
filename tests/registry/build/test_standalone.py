"""`generate_files` and `shuffle_dataset`."""

import itertools

import pytest

from shardwright import registry
from support.builds import numbers


def read(path, key="n"):
    return [registry.parse_example(record)[key].tolist() for record in registry.read_records(path)]


def test_round_robin_with_max_cases_from_an_endless_generator(tmp_path):
    files = [tmp_path / name for name in ("a", "b.gz", "c.zz")]
    assert registry.generate_files(({"n": n} for n in itertools.count()), files, max_cases=7) == 7
    assert list(map(read, files)) == [[[0], [3], [6]], [[1], [4]], [[2], [5]]]
    assert [file.read_bytes()[:1] for file in files[1:]] == [b"\x1f", b"\x78"]


def test_several_in_a_row_to_each_file(tmp_path):
    registry.generate_files(numbers(5), files := [tmp_path / "a", tmp_path / "b"], cycle_every_n=2)
    assert list(map(read, files)) == [[[0], [1], [4]], [[2], [3]]]


def test_a_feature_has_one_type_over_all_examples(tmp_path):
    registry.generate_files([{"v": []}, {"v": 1}, {"v": 2.5}], tmp_path / "a")
    types = [registry.parse_example(record)["v"].dtype for record in registry.read_records(tmp_path / "a")]
    assert read(tmp_path / "a", "v") == [[], [1], [2.5]]
    assert types == ["float32"] * 3


def test_a_bad_value_names_its_example_and_no_file_appears(tmp_path):
    with pytest.raises(registry.DataError, match=r"example 70 .*Feature 'n'"):
        registry.generate_files([*numbers(70), {"n": "seventy"}], [tmp_path / "a", tmp_path / "b"])
    assert not list(tmp_path.iterdir())


def test_shuffling_keeps_the_records_and_the_compression_in_any_memory(tmp_path):
    files = [tmp_path / "roomy.gz", tmp_path / "tight.gz"]
    for file, memory in zip(files, (None, "100KB"), strict=True):
        registry.generate_files(numbers(3000), file)
        registry.shuffle_dataset(file, memory=memory)
    assert files[0].read_bytes() == files[1].read_bytes()
    assert files[0].read_bytes().startswith(b"\x1f\x8b")
    assert read(files[0]) != sorted(read(files[0])) == [[n] for n in range(3000)]
