"""The folders here, against digests of what tensor2tensor itself wrote for them: see support/t2t_digests.py."""

import json
from pathlib import Path

import pytest

from shardwright import registry
from support.t2t_digests import digests

HERE = Path(__file__).parent


def test_every_base_class_and_option(datagen, tmp_path):
    flags = f"--t2t_usr_dir={HERE / 'usr_dir'}", "--problem=u_*", "--num_concurrent_processes=2"
    built = datagen(*flags).stdout.count(" is built in ")
    assert digests(tmp_path / "data") == json.loads((HERE / "usr_dir.json").read_text())
    assert datagen(*flags).stdout.count(" is current in ") == built == 44
    for manifest in (tmp_path / "data").glob("*.manifest.json"):
        data = registry.load(manifest.name.split(".")[0], tmp_path / "data")
        assert {split: len(list(map(data.decode, data.examples(split)))) for split in data.splits} == data.splits


@pytest.mark.full
def test_the_tune_classes(datagen, tmp_path):
    done = datagen(f"--t2t_usr_dir={HERE / 'tune_dir'}", "--problem=tune_*", "--trust_local")
    assert digests(tmp_path / "data") == json.loads((HERE / "tune_dir.json").read_text())
    assert done.stderr.count("most dev images are also in train") == 1


def test_the_earliest_style(datagen, tmp_path):
    """Against T2T 1.2.9, since 1.15.7 has no `problem.Text2TextProblem`."""
    datagen(f"--t2t_usr_dir={HERE / 'earliest_dir'}", "--problem=early*")
    found = digests(tmp_path / "data")
    del found["vocab.early.60"]  # T2T 1.2.9 wrote the two reserved entries without their final _.
    assert found == json.loads((HERE / "earliest_dir.json").read_text())
