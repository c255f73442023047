"""Values that differ never hash alike, and equal ones hash alike in any process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from shardwright.registry.build.fingerprint.variables import Walk
from support import values


@pytest.mark.parametrize("seed", range(3))
def test_different_values_have_different_hashes(seed):
    texts, seen = values.expressions(seed, 300), {}
    for text, digest in zip(texts, values.digests(texts), strict=True):
        assert seen.setdefault(digest, text) == text


def test_another_process_gets_the_same_hashes_in_another_order():
    texts = values.expressions(3, 300)
    script = (
        f"import sys; sys.path.append({str(Path(values.__file__).parents[1])!r}); from support import values; "
        "print(*values.digests(values.expressions(3, 300)[::-1])[::-1])"
    )
    theirs = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert dict(zip(texts, theirs.split(), strict=True)) == dict(zip(texts, values.digests(texts), strict=True))


def test_a_repeat_counts_by_its_value():
    english, french, digest = ["one"], ["un"], Walk("").digest
    assert digest([english, french, english]) != digest([english, french, french])
    assert digest([english, english]) == digest([english, list(english)])


def test_a_graph_that_is_too_tangled_is_reported_as_unhashable():
    class Node:
        pass

    nodes, walk = [Node() for _ in range(30)], Walk("")
    for node in nodes:
        node.neighbours = set(nodes)
    walk.digest(nodes)
    assert walk.skipped == {list}
