"""A build warns of lopsided shards, and of a class that a holdout leaves out of a split."""

import random
import re

import pytest

from shardwright.registry import Label, Tensor
from support.builds import problem_of


def build(folder, labels, classes, **settings):
    features = {"n": Tensor("int64"), "y": Label([f"c{number}" for number in range(classes)])}
    rows = [{"n": n, "y": label} for n, label in enumerate(labels)]
    return problem_of(rows, features=features).generate_data(folder, **settings)


@pytest.mark.parametrize(("classes", "shards"), [(2, 2), (10, 4), (3, 6)])
def test_labels_that_alternate_and_the_cure(tmp_path, caplog, classes, shards):
    labels = [n % classes for n in range(2000)]
    build(tmp_path, labels, classes, shards=shards)
    (cure,) = re.findall(r"shards of train are lopsided\. 'y' is 'c\d' .* --shards (\d+)", caplog.text)
    caplog.clear()
    build(tmp_path, labels, classes, shards=int(cure))
    assert "lopsided" not in caplog.text


@pytest.mark.parametrize("classes", [2, 300])
def test_sorted_and_random_labels_are_not_lopsided(tmp_path, caplog, classes):
    labels = random.Random(0).choices(range(classes), k=1000)
    for order in (labels, sorted(labels)):
        build(tmp_path, order, classes, shards=10, force=True)
    assert "lopsided" not in caplog.text


def test_a_class_that_a_holdout_leaves_out(tmp_path, caplog):
    data = build(tmp_path, [0, 1] * 100 + [2], 4, holdout=0.2)
    (lacking,) = [split for split in data if 2 not in data[split].to_arrow()["y"].to_pylist()]
    (warning,) = [message for message in caplog.messages if "holdout" in message]
    assert f"leaves {lacking} with no example of 1 of the 3 classes of 'y': 'c2'." in warning
