import pytest

from shardwright.problems.formats.idx import parse_idx
from shardwright.registry import DataError

SHORTS = bytes.fromhex("00000b02 00000002 00000001 0102 ffff")


def test_sizes_and_values_are_big_endian():
    assert parse_idx(SHORTS, "f").tolist() == [[258], [-1]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "f is not an IDX"),
        (b"<html>", "f is not an IDX"),
        (SHORTS[:9], "f is not an IDX"),
        (SHORTS[:-1], r"f has 15 bytes, but its shape \(2, 1\) takes 16"),
        (SHORTS + b"\0", "f has 17 bytes"),
        (bytes.fromhex("00000803" + "ff" * 12), "f has 16 bytes"),
    ],
)
def test_a_damaged_file_is_rejected(data, message):
    with pytest.raises(DataError, match=message):
        parse_idx(data, "f")
