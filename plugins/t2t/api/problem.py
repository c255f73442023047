"""`tensor2tensor.data_generators.problem`: the base class of all T2T problems."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from shardwright import registry
from shardwright.plugins.t2t import building, reading, session
from shardwright.plugins.t2t.adapter import OwnFilesAdapter
from shardwright.plugins.t2t.api import generator_utils, text_encoder
from shardwright.plugins.t2t.samples import SPLIT_NAMES, Features
from shardwright.plugins.t2t.unsupported import check_hooks_not_overridden, with_placeholders
from shardwright.registry import UsageError
from shardwright.registry.plugin_api import tf

__all__ = ["DatasetSplit", "Problem", "SpaceID", "TaskID", "Text2TextProblem"]


class DatasetSplit:
    """T2T's split names."""

    TRAIN, EVAL, TEST = SPLIT_NAMES


_SPACES = """GENERIC IMAGE_LABEL EN_CHR EN_TOK EN_BPE_TOK FR_CHR FR_TOK DE_CHR DE_TOK DE_BPE_TOK DIGIT_0 DIGIT_1
AUDIO_WAV AUDIO_SPECTRAL PARSE_CHR PARSE_TOK ZH_TOK ICE_CHAR ICE_TOK ICE_PARSE_TOK MK_TOK CS_TOK CS_CHR DNA REAL IMAGE
PEPTIDE PY_TOK CPP_TOK STROKES PICKLED_PYTHON"""
SpaceID = type("SpaceID", (), {name: number for number, name in enumerate(_SPACES.split())})
_TASKS = "EN_CHR EN_CHR_SENT EN_PR_HYP EN_NLI COLA EN_Q_CONT EN_SIM EN_SENT_PAIR THREE_CL_NLI"
TaskID = type("TaskID", (), {name: number for number, name in enumerate(_TASKS.split(), 2)})


def default_name(class_or_fn: Any) -> str:
    """Convert a class or function name to snake case. Unlike the core's rule, it also splits after an underscore."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z0-9])", "_", class_or_fn.__name__).lower()


def base_name(name: str) -> str:
    """Strip the suffixes `_rev` and `_copy`, which refer to the same files."""
    return name if name in registry.names() else re.sub(r"(_rev|_copy)+$", "", name)


def undefined(problem: object, member: str) -> UsageError:
    """Return the error for a member that a subclass must define."""
    return UsageError(f"{type(problem).__name__} must define {member}.")


class _DefaultName:
    def __get__(self, instance: object, owner: type) -> str:
        return default_name(owner)


@with_placeholders(
    "hparams get_hparams max_length eval_metrics eval_metric_fns all_metrics_fns eval_hooks decode_hooks feature_info "
    "preprocess input_fn make_estimator_input_fn serving_input_fn export_assets tpu_batch_size_per_shard _hparams "
    "decode_example maybe_reverse_features maybe_copy_features maybe_reverse_and_copy set_task_id"
)
class Problem:
    """T2T's base class for datasets, without its model-related members."""

    name: Any = _DefaultName()
    multiprocess_generate: Any = False
    task_id: Any = -1
    _was_reversed = _was_copy = False
    _encoders: Features | None = None

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        check_hooks_not_overridden(cls)
        # An unsupported base class raises here, wherever it is in the MRO.
        return super().__new__(cls)

    def __init__(self, was_reversed: bool = False, was_copy: bool = False) -> None:
        self._was_reversed, self._was_copy = was_reversed, was_copy

    @property
    def was_reversed(self) -> bool:
        """Whether the problem was requested with the suffix `_rev`."""
        return self._was_reversed

    @property
    def num_generate_tasks(self) -> int:
        """The number of tasks, for a problem with `multiprocess_generate`."""
        raise undefined(self, "num_generate_tasks")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        """Write the dataset's shards into `data_dir`."""
        raise undefined(self, "generate_data(self, data_dir, tmp_dir, task_id=-1)")

    def prepare_to_generate(self, data_dir: str, tmp_dir: str) -> None:
        """Do any setup that the tasks of a `multiprocess_generate` problem need. Called once."""

    def dataset_filename(self) -> str:
        """Return the prefix of the shards' file names."""
        return str(self.name)

    def training_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        """Return the paths of the train shards."""
        return generator_utils.train_data_filenames(_stem(self, shuffled), data_dir, num_shards)

    def dev_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        """Return the paths of the dev shards."""
        return generator_utils.dev_data_filenames(_stem(self, shuffled), data_dir, num_shards)

    def test_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        """Return the paths of the test shards."""
        return generator_utils.test_data_filenames(_stem(self, shuffled), data_dir, num_shards)

    def data_filepaths(self, split: str, output_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        """Return the paths of one split's shards."""
        methods = {"train": self.training_filepaths, "eval": self.dev_filepaths, "test": self.test_filepaths}
        if split not in methods:
            raise UsageError(f'The split must be "train", "eval" or "test", not {split!r}.')
        return methods[split](output_dir, num_shards, shuffled)

    def filepattern(self, data_dir: str, mode: str, shard: int | None = None) -> str:
        """Return a glob that matches one split's shards."""
        split = SPLIT_NAMES.get("eval" if mode == "infer" else mode, mode)
        number = "" if shard is None else f"-{shard:05d}"
        return session.current().redirect(os.path.join(data_dir, f"{self.dataset_filename()}-{split}{number}*"))

    def feature_encoders(self, data_dir: Any) -> Features:
        """Return the encoder of each feature."""
        return {"inputs": text_encoder.TextEncoder(), "targets": text_encoder.TextEncoder()}

    def get_feature_encoders(self, data_dir: str | None = None) -> Features:
        """Return `feature_encoders`, cached."""
        self._encoders = self._encoders or self.feature_encoders(data_dir)
        return self._encoders

    def example_reading_spec(self) -> tuple[Features, Any]:
        """Return the fields to parse from a record, and optional decoders for them."""
        return {"inputs": tf.io.VarLenFeature(tf.int64), "targets": tf.io.VarLenFeature(tf.int64)}, None

    def preprocess_example(self, example: Features, mode: str, hparams: Any) -> Features:
        """Transform a parsed example in `dataset`. By default it is unchanged."""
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
        """Return a `tf.data.Dataset` of unbatched examples."""
        files = reading.find_shards(self, data_dir, dataset_split or mode, shard)[partition_id::num_partitions]
        shuffle = mode == "train" if shuffle_files is None else shuffle_files
        examples = reading.read_examples(self, files, shuffle_buffer_size if shuffle else 0, num_threads)
        if preprocess:
            examples = examples.map(lambda example: self.preprocess_example(example, mode, hparams))
        examples = examples.take(max_records).map(lambda example: reading.reverse_or_copy(self, example))
        return examples.prefetch(output_buffer_size) if output_buffer_size else examples

    # The adapter's view of the class. The prefix avoids clashes with names in users' subclasses.

    @classmethod
    def _shardwright_adapter(cls) -> type[registry.Problem]:
        """Return the base class of the Shardwright problem that builds this class."""
        return OwnFilesAdapter

    def _shardwright_splits(self) -> dict[str, int]:
        """Return the shard count of each split that this base's `generate_data` writes, by its name on disk."""
        return {"train": 1}


def _stem(problem: Problem, shuffled: bool) -> str:
    return problem.dataset_filename() + ("" if shuffled else generator_utils.UNSHUFFLED_SUFFIX)


class Text2TextProblem(Problem):
    """The text problem of T2T 1.2, whose `generator` yields ids rather than text."""

    num_dev_shards: Any = 1
    use_train_shards_for_dev: Any = False
    use_subword_tokenizer: Any = True
    is_character_level: Any = False
    has_inputs: Any = True
    vocab_name: Any = "vocab"
    packed_length: Any = None

    @property
    def num_shards(self) -> int:
        """The number of train shards."""
        raise undefined(self, "num_shards")

    @property
    def targeted_vocab_size(self) -> int:
        """The approximate size of the vocabulary."""
        raise undefined(self, "targeted_vocab_size")

    @property
    def vocab_file(self) -> str:
        """The vocabulary's file name in `data_dir`."""
        return f"{self.vocab_name}.{self.targeted_vocab_size}"

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Features]:
        """Yield the encoded examples of the train or dev split."""
        raise undefined(self, "generator(self, data_dir, tmp_dir, is_training)")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if building.delegate_to_core(self, data_dir, tmp_dir):
            return

        def examples(is_training: bool) -> Iterable[Features]:
            generated = self.generator(data_dir, tmp_dir, is_training)
            if not self.packed_length:
                return generated
            return generator_utils.pack_examples(
                generated, self.has_inputs, self.packed_length, chop_long_sequences=True
            )

        train = self.training_filepaths(data_dir, self.num_shards, shuffled=False)
        dev = self.dev_filepaths(data_dir, self.num_dev_shards, shuffled=False)
        if self.use_train_shards_for_dev:
            generator_utils.generate_files(examples(True), train + dev)
            generator_utils.shuffle_dataset(train + dev)
        else:
            generator_utils.generate_dataset_and_shuffle(examples(True), train, examples(False), dev)

    def feature_encoders(self, data_dir: Any) -> Features:
        encoder: text_encoder.TextEncoder = text_encoder.ByteTextEncoder()
        if not self.is_character_level:
            kind = text_encoder.SubwordTextEncoder if self.use_subword_tokenizer else text_encoder.TokenTextEncoder
            encoder = kind(os.path.join(data_dir, self.vocab_file))
        return dict.fromkeys(["inputs", "targets"] if self.has_inputs else ["targets"], encoder)

    def _shardwright_splits(self) -> dict[str, int]:
        return {"train": self.num_shards, "dev": self.num_dev_shards}
