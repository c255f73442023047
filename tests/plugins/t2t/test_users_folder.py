"""`t2t-datagen --t2t_usr_dir`, run as a user would run it."""

import subprocess
import sys

import pytest

from shardwright import registry
from support.builds import column, contents, shardwright

pytestmark = pytest.mark.full
SAMPLES = """
    @registry.register_problem
    class Mine(Small):
        pass
"""
OWN_FILES = """
    @registry.register_problem
    class Mine(problem.Problem):
        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            train = self.training_filepaths(data_dir, 2, shuffled=False)
            generator_utils.generate_files(({"n": [n]} for n in range(10)), train)
            generator_utils.shuffle_dataset(train)
            generator_utils.generate_files([{"n": [0]}], [os.path.join(data_dir, "mine-dev-00000-of-00001")])
            other = generator_utils.train_data_filenames("other", data_dir, 1)
            generator_utils.generate_files([{"n": [0]}] * 10, other)
"""
TASKS = """
    import random

    @registry.register_problem
    class Mine(problem.Problem):
        multiprocess_generate = True
        num_generate_tasks = 3

        def prepare_to_generate(self, data_dir, tmp_dir):
            print("prepared")

        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            path = self.training_filepaths(data_dir, 3, shuffled=True)[task_id]
            generator_utils.generate_files([{"n": [task_id], "draw": [random.random()]}], [path])
"""
both_styles = pytest.mark.parametrize("code", [SAMPLES, OWN_FILES], ids=["samples", "own files"])


def test_only_list_shows_every_name(datagen, usr_dir):
    assert {"mine", "sentiment_imdb"} <= set(datagen(usr_dir(SAMPLES), "--only_list").stdout.split())


def test_generating_imports_no_tensorflow_and_sees_the_flags(datagen, usr_dir, tmp_path):
    code = """
        import sys
        from tensorflow.compat.v1 import gfile
        tf.flags.DEFINE_string("own", "its default", "")
        print(tf.flags.FLAGS.data_dir, tf.app.flags.FLAGS.own, tf.VarLenFeature(tf.int64).dtype)

        @registry.register_problem
        class Mine(Small):
            def generate_samples(self, data_dir, tmp_dir, dataset_split):
                yield {"inputs": data_dir + "x", "targets": str("tensorflow" in sys.modules)}
    """
    done = datagen(usr_dir(code), "--problem=mine", "--data_dir=out/", "--own=1")
    assert done.stdout.startswith("out/ its default int64")
    assert "There is no flag --own" in done.stderr
    data = registry.load("mine", tmp_path / "out")
    assert data.decode(next(data.examples("dev"))) == {"inputs": "out/x", "targets": "False"}


@both_styles
def test_num_shards_and_max_cases(datagen, usr_dir, tmp_path, code):
    datagen(usr_dir(code), "--problem=mine", "--num_shards=3", "--max_cases=4")
    assert [shard.examples for shard in registry.load("mine", tmp_path / "data").manifest.splits["train"].shards] == [
        2,
        1,
        1,
    ]
    datagen(usr_dir(code), "--problem=mine")
    assert registry.load("mine", tmp_path / "data").splits["train"] == 10
    assert len(list((tmp_path / "data").glob("mine-train*"))) == 2
    if code is OWN_FILES:
        assert len(list(registry.read_records(tmp_path / "data/other-train-00000-of-00001"))) == 10


@both_styles
def test_shards_from_t2t_are_adopted_only_when_complete(datagen, usr_dir, tmp_path, code):
    flags, data = (usr_dir(code), "--problem=mine"), tmp_path / "data"
    datagen(*flags, "--random_seed=1")
    (data / "mine.manifest.json").unlink()
    before = contents(data)
    (data / "mine-train-00001-of-00002").rename(data / "mine-unshuffled-train-00001-of-00002")
    assert "incomplete" in datagen(*flags, code=1).stderr
    (data / "mine-unshuffled-train-00001-of-00002").rename(data / "mine-train-00001-of-00002")
    assert "Adopted" in datagen(*flags).stderr
    assert before.items() < contents(data).items()
    assert registry.load("mine", data).splits["train"] == 10


def test_an_existing_vocabulary_is_kept_even_with_force(datagen, usr_dir, tmp_path):
    vocab = registry.get_or_generate_vocab(tmp_path / "data", "vocab.mine.40.subwords", 40, ["other text"])
    datagen(usr_dir(SAMPLES), "--problem=mine", "--force")
    assert next(registry.load("mine", tmp_path / "data").examples())["targets"].tolist() == [*vocab.encode("out"), 1]


def test_a_failed_rebuild_keeps_the_old_shards_and_a_failed_build_leaves_none(datagen, usr_dir, tmp_path):
    fails_early = OWN_FILES.replace("range(10)", "range(5)").replace("generate_files([{", "generate_files([1 / 0, {")
    assert "ZeroDivisionError" in datagen(usr_dir(OWN_FILES + " " * 12 + "1 / 0"), "--problem=mine", code=1).stderr
    assert not list((tmp_path / "data").glob("mine*"))
    datagen(usr_dir(OWN_FILES), "--problem=mine")
    before = contents(tmp_path / "data")
    assert '__init__.py", line' in datagen(usr_dir(fails_early), "--problem=mine", code=1).stderr
    assert contents(tmp_path / "data") == before


def test_running_all_tasks_a_range_or_one(datagen, usr_dir, tmp_path):
    flags = usr_dir(TASKS), "--problem=mine"
    assert "prepared" in datagen(*flags, "--data_dir=whole", "--num_concurrent_processes=2").stdout
    assert "prepared" in datagen(*flags, "--task_id_start=0", "--task_id_end=2", "--num_concurrent_processes=1").stdout
    assert "incomplete" in datagen(*flags, code=1).stderr
    assert "prepared" not in datagen(*flags, "--task_id=2").stdout
    assert "Adopted" in datagen(*flags).stderr
    for shard in ("mine-train-00000-of-00003", "mine-train-00001-of-00003"):  # A single task uses T2T's seed unchanged.
        assert contents(tmp_path / "data")[shard] == contents(tmp_path / "whole")[shard]
    assert column(registry.load("mine", tmp_path / "data")) == [0, 1, 2]
    assert "--task_id_end <= 3" in datagen(*flags, "--task_id_end=2", code=2).stderr


def test_classes_with_no_shards_of_their_own(datagen, usr_dir, tmp_path):
    code = """
    @registry.register_problem
    class MineAgain(Small):
        approx_vocab_size = 50

        def dataset_filename(self):
            return "mine"

    @registry.register_problem
    class MineUnshuffled(problem.Problem):
        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            generator_utils.generate_files([{"n": [1]}], self.training_filepaths(data_dir, 1, shuffled=False))
    """
    done = datagen(usr_dir(SAMPLES + code), "--problem=mine*")
    assert "mine_again uses the same files as mine" in done.stderr
    assert "mine_unshuffled wrote no files named like" in done.stderr
    assert (tmp_path / "data/mine_unshuffled-unshuffled-train-00000-of-00001").exists()


@pytest.mark.parametrize(
    ("code", "exit_code", "message"),
    [
        ("", 2, "mine registers no problem"),
        ("import nowhere", 1, "No module named 'nowhere'"),
        (
            "from tensor2tensor.models import lstm\nlstm.lstm_seq2seq()",
            1,
            "line 16: Shardwright does not support tensor2tensor.models.lstm.lstm_seq2seq",
        ),
        ("text_encoder.EOS_ID = 5", 1, "replacing tensor2tensor.data_generators.text_encoder.EOS_ID"),
        (
            "@registry.register_problem\nclass Mine(Small, text_problems.DistributedText2TextProblem): pass",
            1,
            "__init__.py, line 15: Shardwright does not support tensor2tensor.data_generators.text_problems.Distrib",
        ),
        (
            "from tensor2tensor.data_generators import squad\n"
            "@registry.register_problem\nclass Mine(Small):\n    approx_vocab_size = squad.SIZE",
            1,
            "__init__.py, line 18: Shardwright does not support tensor2tensor.data_generators.squad.SIZE. If it "
            "generates data, T2T's own module (tensor2tensor/data_generators/squad.py) often works when you copy it",
        ),
        (
            "@registry.register_problem\nclass Mine(text_problems.Text2TextProblem): pass",
            2,
            "Mine must define is_generate_per_split",
        ),
        ("@registry.register_problem\nclass Mine(Small): vocab_type = 'tokens'", 2, "no vocabulary file"),
        (
            "@registry.register_problem\nclass Mine(Small, text_problems.Text2ClassProblem): pass",
            1,
            "the keys inputs, label",
        ),
    ],
)
def test_errors_name_their_cause(datagen, usr_dir, code, exit_code, message):
    assert message in datagen(usr_dir(code), "--problem=mine", code=exit_code).stderr


def test_subclassing_a_sealed_problem(datagen, usr_dir):
    code = """
    from tensor2tensor.data_generators import wiki

    @registry.register_problem
    class Mine(wiki.LanguagemodelWikiXmlV8kL1k):
        def hparams(self, defaults, model_hparams):
            pass

    @registry.register_problem
    class Shorter(Mine):
        sequence_length = 10
    """
    assert (
        "enwiki-20171201" in datagen(usr_dir(code), "--problem=mine", code=1).stderr
    )  # Named as the missing download.
    error = datagen(usr_dir(code), "--problem=shorter", code=1).stderr
    assert "__init__.py, line 23: Shardwright does not support" in error
    assert "sequence_length, which Shorter overrides" in error


def test_a_folder_that_is_not_a_package(datagen, tmp_path):
    assert "has no __init__.py" in datagen("--t2t_usr_dir=tmp", "--problem=mine", code=2).stderr
    assert "is not a folder" in datagen("--t2t_usr_dir=json", "--problem=mine", code=2).stderr


def test_shardwright_commands_accept_a_t2t_folder(usr_dir, tmp_path):
    usr_dir(SAMPLES + "    print(tf.flags.FLAGS.data_dir)")
    done = shardwright("build", "mine", "--import", "mine", "--data-dir", "out", "--no-shuffle", cwd=tmp_path)
    assert done.stdout.splitlines()[0] == str(tmp_path / "out")
    assert "train 0" in shardwright("show", "mine", "--data-dir", "out", cwd=tmp_path).stdout


def test_offline_reaches_a_users_download(usr_dir, tmp_path):
    usr_dir(OWN_FILES + " " * 12 + "generator_utils.maybe_download(tmp_dir, 'a.txt', 'http://127.0.0.1:1/a.txt')")
    assert "offline mode" in shardwright("build", "mine", "--import", "mine", "--offline", code=1, cwd=tmp_path).stderr


def run_script(folder, code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8", cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_names_exist_only_after_install(usr_dir, tmp_path):
    usr_dir(SAMPLES)
    script = """
import importlib.util
from shardwright import registry
from shardwright.plugins import t2t
registry.names()
print(importlib.util.find_spec("tensor2tensor"))
t2t.install()
import mine
from tensor2tensor import problems
problems.problem("mine_rev").generate_data("data", "tmp")
encoder = problems.problem("mine").feature_encoders("data")["inputs"]
print("mine" in problems.available(), encoder.decode(next(registry.load("mine", "data").examples())["targets"]))
print(problems.problem("translate_ende_wmt8k").vocab_filename)
"""
    assert run_script(tmp_path, script) == ["None", "True", "out<EOS>", "vocab.translate_ende_wmt8k.8192.subwords"]


@pytest.mark.full
def test_with_the_real_tensorflow(usr_dir, tmp_path):
    code = """
    import numpy as np
    from tensor2tensor.data_generators import image_utils
    FIELDS = {"inputs": tf.VarLenFeature(tf.int64), "targets": tf.VarLenFeature(tf.int64)}

    @registry.register_problem
    class Mine(Small):
        vocab_type = "character"

        def example_reading_spec(self):
            return FIELDS, None

        def preprocess_example(self, example, mode, hparams):
            return dict(example, targets=tf.to_int32(example["targets"][:2]))

    @registry.register_problem
    class Pictures(image_utils.Image2ClassProblem):
        train_shards = 1

        def generator(self, data_dir, tmp_dir, is_training):
            return image_utils.image_generator([np.full((2, 4, 3), 7)], [5])
    """
    usr_dir(code)
    script = """
from shardwright import registry
from shardwright.plugins import t2t
t2t.install()
import mine, sys
from tensor2tensor import problems
for name in ("mine", "pictures"):
    problems.problem(name).generate_data("data", "tmp")
print(*next(iter(problems.problem("mine_rev").dataset("eval", "data")))["inputs"].numpy())
picture = next(iter(problems.problem("pictures").dataset("train", "data")))
print(picture["inputs"].numpy().sum(), *picture["targets"].numpy(), hasattr(sys.modules["tensorflow"], "gfile"))
print(len(list(registry.load("pictures", "data").as_tf_dataset("dev"))))
"""
    assert run_script(tmp_path, script) == ["113", "119", "168", "5", "False", "1"]
