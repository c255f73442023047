"""Small builds and readings whose results a release fixed. They use only what version 0.1 offered."""

import hashlib
import shutil
from pathlib import Path

from shardwright import registry
from shardwright.registry import Bytes, Label, Subwords, Tensor, Text, Tokens
from support.builds import problem_of
from support.inspecting import run

RELEASED = Path(__file__).parents[1] / "promises" / "format_1_builds"
WORDS = ["the", "cat", "sat", "on", "a", "mat", "Café", "猫", "and", "ran", "home", "again"]


def sentence(n):
    return " ".join(WORDS[(n * (place + 3) + place * place) % len(WORDS)] for place in range(2 + n % 7))


def _reviews(**attributes):
    rows = [{"text": sentence(n), "label": n % 3, "score": n % 4 / 4} for n in range(140)]
    features = {"text": Text(Subwords(80)), "label": Label(3), "score": Tensor("float32")}
    return problem_of({"train": rows[:110], "dev": rows[110:]}, features=features, **attributes)


def _texts(names, **attributes):
    rows = [{name: sentence(n + len(name)) for name in names} for n in range(90)]
    return problem_of(rows, features=dict.fromkeys(names, Text(Tokens())), splits={"train": 2}, **attributes)


def _numbers(**attributes):
    return problem_of([{"n": n, "user": n % 17} for n in range(300)], splits={"train": 3}, **attributes)


# Each gives a problem and the settings to build it with.
BUILDS = {
    "plain": lambda: (_reviews(splits={"train": 3, "dev": 1}), {}),
    "seed": lambda: (_reviews(), {"seed": 7, "shards": 4}),
    "unshuffled": lambda: (_numbers(), {"shuffle": False}),
    "limits": lambda: (_reviews(), {"max_cases": 25, "max_length": 12}),
    "shard_size": lambda: (_numbers(), {"shard_size": "4KB"}),
    "across_splits": lambda: (_reviews(splits={"train": 3, "dev": 2}, dealing="across_splits"), {}),
    "pack": lambda: (_texts(["text"]), {"pack": 16}),
    "packed_length": lambda: (_texts(["text"], packed_length=6), {}),
    "packed_pairs": lambda: (_texts(["inputs", "targets"], packed_length=24, packed_spacing=1), {}),
    "holdout": lambda: (_numbers(), {"holdout": {"dev": 0.2, "test": 0.1}}),
    "holdout_key": lambda: (_numbers(), {"holdout": 0.3, "holdout_key": "user"}),
    "dedupe": lambda: (_reviews(splits={"train": 2, "dev": 1}), {"dedupe": True}),
    "bytes": lambda: (problem_of([{"text": sentence(n)} for n in range(20)], features={"text": Text(Bytes())}), {}),
}

# Run in a copy of RELEASED, whose folder `data` holds what they wrote. Each builds the dataset that its key names.
COMMANDS = {
    "table": "convert table.csv --name table --label label --tokenize text --vocab-size 80 --holdout 0.2",
    "rows": "convert rows.jsonl --name rows --dedupe --shards 2",
    "lines": "convert lines.txt --name lines --tokenize text --vocab bytes --pack 32",
    "chars": "build char_lines --name chars --set path=lines.txt --set seq_length=8 --shards 2",
}

READINGS = [
    {},
    {"shuffle": True},
    {"shuffle": True, "seed": 1},
    {"shuffle": 40, "seed": 5, "epochs": 2},
    {"share": (1, 3)},
    {"share": (6, 7), "equal_shares": True},
    {"shuffle": True, "seed": 2, "share": (0, 2)},
    {"shuffle": True, "seed": 2, "share": (1, 2), "equal_shares": True, "epochs": 2},
]


def hashes(folder):
    """Of the shards and vocabularies in a folder."""
    files = [path for path in sorted(Path(folder).iterdir()) if "-of-" in path.name or path.name.startswith("vocab.")]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in files}


def build_hashes(name, folder):
    problem, settings = BUILDS[name]()
    problem.generate_data(folder, **settings)
    return hashes(folder)


def run_command(name, folder):
    return run(*COMMANDS[name].split(), "--data-dir", folder)


def copy_released(folder):
    return Path(shutil.copytree(RELEASED, folder / "released"))


def build_to_read(folder, shuffle):
    problem = problem_of([{"n": n} for n in range(503)], splits={"train": 11})
    problem.generate_data(folder, shuffle=shuffle)
    return registry.load("toy", folder)


def orders(data, reader):
    """For each reading, a hash of the numbers that it gives, in their steps."""
    read = {
        "examples": lambda options: data.examples("train", **options),
        "examples from 77": lambda options: data.examples("train", start=77, **options),
        "batches": lambda options: data.batches("train", 16, **options),
        "batches from 3": lambda options: data.batches("train", 16, start=3, drop_remainder=True, **options),
        "tf.data": lambda options: data.as_tf_dataset("train", **options).as_numpy_iterator(),
        "tf.data batches": lambda options: data.as_tf_dataset("train", batch_size=16, **options).as_numpy_iterator(),
    }[reader]
    steps = ([step["n"].tolist() for step in read(options)] for options in READINGS)
    return [hashlib.sha256(str(numbers).encode()).hexdigest()[:16] for numbers in steps]
