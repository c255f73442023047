import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.problems.formats.dna import dna_chunks, dna_ids
from shardwright.registry import DataError

CHUNKS = dna_chunks()


def one_hot(bases):
    return np.array([[base == column for column in "ACTG"] for base in bases], bool).reshape(-1, 4)


def test_the_ids_are_those_of_t2t():
    assert len(CHUNKS) == 780
    assert dna_ids(one_hot("AAAAACTGNNNNTTTTA"), "").tolist() == [5, 62, 587, 781, 2, 1]


@given(st.text("ACGTN", max_size=20), st.sampled_from([bool, np.uint8, np.float16]))
def test_ids_match_a_simple_reference(bases, dtype):
    plain = [2 + CHUNKS.index(bases[at : at + 4].ljust(4, "0")) for at in range(0, len(bases), 4)]
    assert dna_ids(one_hot(bases).astype(dtype), "").tolist() == [*plain, 1]


def test_two_bases_at_one_position_are_rejected():
    with pytest.raises(DataError, match="here: position 2 has several"):
        dna_ids(one_hot("ACTG") | one_hot("NNGN"), "here")
