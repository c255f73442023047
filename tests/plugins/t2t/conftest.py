import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def datagen(tmp_path, monkeypatch):
    """Run `t2t-datagen` in a subprocess, offline, with the folders `data` and `tmp` of `tmp_path`."""
    monkeypatch.setenv("SHARDWRIGHT_OFFLINE", "1")
    (tmp_path / "tmp").mkdir()

    def run(*flags, code=0):
        command = [sys.executable, "-c", "from shardwright.plugins.t2t.datagen import main; main()"]
        folders = [f"--data_dir={tmp_path / 'data'}", "--tmp_dir", str(tmp_path / "tmp")]
        done = subprocess.run([*command, *folders, *flags], capture_output=True, encoding="utf-8", cwd=tmp_path)
        assert done.returncode == code, done.stderr
        return done

    return run


HEADER = """
import os
import tensorflow as tf
from tensor2tensor.data_generators import generator_utils, problem, text_encoder, text_problems, translate
from tensor2tensor.utils import registry

class Small(text_problems.Text2TextProblem):
    is_generate_per_split = True
    approx_vocab_size = 40
    dataset_splits = [{"split": "train", "shards": 2}, {"split": "eval", "shards": 1}]

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for n in range(10):
            yield {"inputs": f"{dataset_split} {n}", "targets": "out"}
"""


@pytest.fixture
def usr_dir(tmp_path, monkeypatch):
    """Write the package `mine` (the usual imports, a class `Small`, then `code`) and return the flag for it."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # An edit within one second must not load stale bytecode.

    def write(code):
        (tmp_path / "mine").mkdir(exist_ok=True)
        (tmp_path / "mine/__init__.py").write_text(HEADER + textwrap.dedent(code), encoding="utf-8")
        return "--t2t_usr_dir=mine"

    return write
