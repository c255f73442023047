"""What the comparison with T2T cannot show: freshness, scripts, T2T's registered names and bad settings."""

import subprocess
import sys

import numpy as np
import pytest

from shardwright import registry
from shardwright.plugins.t2t.api.algorithmic import AlgorithmicProblem

CHOPPED = """
    from .settings import LENGTH

    @registry.register_problem
    class Mine(text_problems.ChoppedTextProblem):
        vocab_type = "character"
        task_id = problem.TaskID.EN_CHR
        num_train_shards, num_dev_shards = 1, 2
        sequence_length = LENGTH

        def train_text_filepaths(self, tmp_dir):
            return ["book.txt"]

        dev_text_filepaths = train_text_filepaths
"""
SCRIPT = """
from shardwright.plugins import t2t
t2t.install()
from tensor2tensor import problems
from tensor2tensor.utils import usr_dir
usr_dir.import_usr_dir(None)
usr_dir.import_usr_dir("mine/")
problems.problem("mine").generate_data("data", "tmp")
"""


@pytest.fixture
def chopped(usr_dir, tmp_path):
    (tmp_path / "book.txt").write_text("abcde")

    def write(length):
        flag = usr_dir(CHOPPED)
        (tmp_path / "mine/settings.py").write_text(f"LENGTH = {length}")
        return flag, "--problem=mine", "--num_concurrent_processes=1"

    return write


def test_a_folder_is_current_until_one_of_its_files_is_edited(datagen, chopped, tmp_path):
    assert "mine is built" in datagen(*chopped(3)).stdout
    assert "mine is current" in datagen(*chopped(3)).stdout
    assert "mine is built" in datagen(*chopped(6)).stdout
    data = registry.load("mine", tmp_path / "data")
    assert data.splits == {"train": 1, "dev": 1}  # The second dev shard has no file, so it is empty.
    assert next(data.examples("train"))["targets"].tolist() == [99, 100, 101, 102, 103, 0]


@pytest.mark.full
def test_a_script_imports_a_folder_and_runs_all_its_tasks(chopped, tmp_path):
    for length, count in ((5, 1), (1, 5)):
        chopped(length)
        subprocess.run([sys.executable, "-c", SCRIPT], check=True, cwd=tmp_path)
        assert registry.load("mine", tmp_path / "data").splits["train"] == count


def test_chopping_refuses_settings_that_would_lose_text(datagen, chopped, tmp_path):
    assert "Set its num_train_shards" in datagen(*chopped(3), "--num_shards=2", code=2).stderr
    assert "sequence_length of 1 or more" in datagen(*chopped(-1), code=2).stderr
    assert "has the tasks 0 to 2" in datagen(*chopped(3), "--task_id=3", code=2).stderr
    assert not list((tmp_path / "data").glob("mine*"))


def test_tmpdir_tokens_needs_no_folder_of_problems(datagen, tmp_path):
    for name in ("inputs.train", "targets.train", "inputs.eval", "targets.eval"):
        (tmp_path / f"tmp/{name}.txt").write_text("b c a\n")
    (tmp_path / "tmp/vocab.txt").write_text("a\nb\n")
    datagen("--problem=text2text_tmpdir_tokens")
    data = registry.load("text2text_tmpdir_tokens", tmp_path / "data")
    assert next(data.examples("dev"))["inputs"].tolist() == [4, 2, 3, 1]


def test_narrow_symbols_do_not_wrap_around(tmp_path):
    class Narrow(AlgorithmicProblem):
        num_symbols, num_shards = 256, 1

        def generator(self, nbr_symbols, max_length, nbr_cases):
            yield {"inputs": np.array([0, 255], np.uint8), "targets": [np.uint8(254)]}

    Narrow().generate_data(str(tmp_path), str(tmp_path))
    example = next(registry.load("narrow", tmp_path).examples("train"))
    assert (example["inputs"].tolist(), example["targets"].tolist()) == ([2, 257, 1], [256, 1])
