"""`tensor2tensor.data_generators.problem`."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterable
from typing import Any

from shardwright.plugins.t2t import session
from shardwright.plugins.t2t.api import shard_files, text_encoder
from shardwright.plugins.t2t.lacking import lacks, refuse, refuse_overridden_hooks
from shardwright.registry import catalog
from shardwright.registry._util.lazy import tf
from shardwright.registry.errors import UsageError

__all__ = ["DatasetSplit", "Problem", "SpaceID", "Text2TextProblem"]

SPLIT_NAMES = {"train": "train", "eval": "dev", "test": "test"}  # On disk.
Features = dict[str, Any]


class DatasetSplit:
    TRAIN, EVAL, TEST = SPLIT_NAMES


_SPACES = """GENERIC IMAGE_LABEL EN_CHR EN_TOK EN_BPE_TOK FR_CHR FR_TOK DE_CHR DE_TOK DE_BPE_TOK DIGIT_0 DIGIT_1
AUDIO_WAV AUDIO_SPECTRAL PARSE_CHR PARSE_TOK ZH_TOK ICE_CHAR ICE_TOK ICE_PARSE_TOK MK_TOK CS_TOK CS_CHR DNA REAL IMAGE
PEPTIDE PY_TOK CPP_TOK STROKES PICKLED_PYTHON"""
SpaceID = type("SpaceID", (), {name: number for number, name in enumerate(_SPACES.split())})


def default_name(class_or_fn: Any) -> str:
    """Unlike the core's rule, this breaks after an underscore too."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z0-9])", "_", class_or_fn.__name__).lower()


def base_name(name: str) -> str:
    """Without the suffixes `_rev` and `_copy`, which name the same files."""
    return name if name in catalog.names() else re.sub(r"(_rev|_copy)+$", "", name)


def is_users(cls: type, member: str) -> bool:
    """Whether the class has that member from a user's code."""
    owner = next((base for base in cls.__mro__ if member in vars(base)), Problem)
    return not owner.__module__.startswith("shardwright.")


def instance_of(cls: Any, was_reversed: bool = False, was_copy: bool = False) -> Any:
    """T2T always passes these two, so a user's `__init__` may give them no defaults."""
    takes_none = len(inspect.signature(cls.__init__).parameters) == 1
    if takes_none and not (was_reversed or was_copy):
        return cls()
    return cls(was_reversed=was_reversed, was_copy=was_copy)


def undefined(problem: object, member: str) -> UsageError:
    return UsageError(f"{type(problem).__name__} must define {member}.")


class _DefaultName:
    def __get__(self, instance: object, owner: type) -> str:
        return default_name(owner)


@lacks(
    "hparams get_hparams max_length eval_metrics eval_metric_fns all_metrics_fns eval_hooks decode_hooks feature_info "
    "preprocess input_fn make_estimator_input_fn serving_input_fn export_assets tpu_batch_size_per_shard _hparams "
    "decode_example maybe_reverse_features maybe_copy_features maybe_reverse_and_copy set_task_id"
)
class Problem:
    name: Any = _DefaultName()
    multiprocess_generate: Any = False
    task_id: Any = -1
    _was_reversed = _was_copy = False
    _encoders: Features | None = None

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        refuse_overridden_hooks(cls)
        # A base that we lack refuses here, wherever it stands among the bases.
        return super().__new__(cls)

    def __init__(self, was_reversed: bool = False, was_copy: bool = False) -> None:
        self._was_reversed, self._was_copy = was_reversed, was_copy

    @property
    def was_reversed(self) -> bool:
        return self._was_reversed

    @property
    def num_generate_tasks(self) -> int:
        raise undefined(self, "num_generate_tasks")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        raise undefined(self, "generate_data(self, data_dir, tmp_dir, task_id=-1)")

    def prepare_to_generate(self, data_dir: str, tmp_dir: str) -> None:
        """Runs once, before the tasks of a problem with `multiprocess_generate`."""

    def dataset_filename(self) -> str:
        return str(self.name)

    def training_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        return shard_files.train_data_filenames(_stem(self, shuffled), data_dir, num_shards)

    def dev_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        return shard_files.dev_data_filenames(_stem(self, shuffled), data_dir, num_shards)

    def test_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        return shard_files.test_data_filenames(_stem(self, shuffled), data_dir, num_shards)

    def data_filepaths(self, split: str, output_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        methods = {"train": self.training_filepaths, "eval": self.dev_filepaths, "test": self.test_filepaths}
        if split not in methods:
            raise UsageError(f'A split is "train", "eval" or "test", not {split!r}.')
        return methods[split](output_dir, num_shards, shuffled)

    def filepattern(self, data_dir: str, mode: str, shard: int | None = None) -> str:
        split = SPLIT_NAMES.get("eval" if mode == "infer" else mode, mode)
        number = "" if shard is None else f"-{shard:05d}"
        return session.current().place(os.path.join(data_dir, f"{self.dataset_filename()}-{split}{number}*"))

    def feature_encoders(self, data_dir: Any) -> Features:
        return {"inputs": text_encoder.TextEncoder(), "targets": text_encoder.TextEncoder()}

    def get_feature_encoders(self, data_dir: str | None = None) -> Features:
        self._encoders = self._encoders or self.feature_encoders(data_dir)
        return self._encoders

    def example_reading_spec(self) -> tuple[Features, Any]:
        return {"inputs": tf.io.VarLenFeature(tf.int64), "targets": tf.io.VarLenFeature(tf.int64)}, None

    def preprocess_example(self, example: Features, mode: str, hparams: Any) -> Features:
        return example

    def dataset(
        self,
        mode: str,
        data_dir: str | None = None,
        num_threads: int | None = None,
        output_buffer_size: int | None = None,
        shuffle_files: bool | None = None,
        hparams: Any = None,
        preprocess: bool = True,
        dataset_split: str | None = None,
        shard: int | None = None,
        partition_id: int = 0,
        num_partitions: int = 1,
        shuffle_buffer_size: int = 1024,
        max_records: int = -1,
    ) -> Any:
        """A `tf.data.Dataset` of single examples."""
        from shardwright.plugins.t2t import reading

        files = reading.shards(self, data_dir, dataset_split or mode, shard)[partition_id::num_partitions]
        shuffles = mode == "train" if shuffle_files is None else shuffle_files
        examples = reading.examples(self, files, shuffle_buffer_size if shuffles else 0, num_threads)
        if preprocess:
            examples = examples.map(lambda example: self.preprocess_example(example, mode, hparams))
        examples = examples.take(max_records).map(lambda example: reading.turned(self, example))
        return examples.prefetch(output_buffer_size) if output_buffer_size else examples


def _stem(problem: Problem, shuffled: bool) -> str:
    return problem.dataset_filename() + ("" if shuffled else shard_files.UNSHUFFLED_SUFFIX)


def built_by_core(problem: Problem, data_dir: str, tmp_dir: str) -> bool:
    """A script's call of a base's `generate_data` becomes a build. False where it must write the files itself."""
    now = session.current()
    if is_users(type(problem), "generate_data") or now.name == problem.dataset_filename():
        return False
    from shardwright.plugins.t2t import building

    building.build_for_script(problem, data_dir, tmp_dir)
    return True


@lacks("feature_encoders example_reading_spec")
class Sealed(Problem):
    """Its data is that of `_ours`, a Problem of the catalogue."""

    _ours: Any

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if is_users(type(self), "generate_data"):
            refuse(f"{self._ours.name} as a part of another generate_data")
        built_by_core(self, data_dir, tmp_dir)


class Text2TextProblem(Problem):
    """The earliest style, whose `generator` yields ids."""

    num_dev_shards: Any = 1
    use_train_shards_for_dev: Any = False
    use_subword_tokenizer: Any = True
    is_character_level: Any = False
    has_inputs: Any = True
    vocab_name: Any = "vocab"
    packed_length: Any = None

    @property
    def num_shards(self) -> int:
        raise undefined(self, "num_shards")

    @property
    def targeted_vocab_size(self) -> int:
        raise undefined(self, "targeted_vocab_size")

    @property
    def vocab_file(self) -> str:
        return f"{self.vocab_name}.{self.targeted_vocab_size}"

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Features]:
        raise undefined(self, "generator(self, data_dir, tmp_dir, is_training)")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if built_by_core(self, data_dir, tmp_dir):
            return

        def examples(is_training: bool) -> Iterable[Features]:
            made = self.generator(data_dir, tmp_dir, is_training)
            if not self.packed_length:
                return made
            return shard_files.pack_examples(made, self.has_inputs, self.packed_length, chop_long_sequences=True)

        train = self.training_filepaths(data_dir, self.num_shards, shuffled=False)
        dev = self.dev_filepaths(data_dir, self.num_dev_shards, shuffled=False)
        if self.use_train_shards_for_dev:
            shard_files.generate_files(examples(True), train + dev)
            shard_files.shuffle_dataset(train + dev)
        else:
            shard_files.generate_dataset_and_shuffle(examples(True), train, examples(False), dev)

    def feature_encoders(self, data_dir: Any) -> Features:
        encoder: text_encoder.TextEncoder = text_encoder.ByteTextEncoder()
        if not self.is_character_level:
            kind = text_encoder.SubwordTextEncoder if self.use_subword_tokenizer else text_encoder.TokenTextEncoder
            encoder = kind(os.path.join(data_dir, self.vocab_file))
        return dict.fromkeys(["inputs", "targets"] if self.has_inputs else ["targets"], encoder)
