"""`tensor2tensor.data_generators.text_problems`.

`text_fields` and `other_fields` say what each base stores. The adapter makes features of them for the core's pipeline.
The methods here do the same one sample at a time, for a class that overrides one of them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shardwright.plugins.t2t.api import generator_utils, text_encoder
from shardwright.plugins.t2t.api.problem import SPLIT_NAMES, Features, Problem, built_by_core, is_users, undefined
from shardwright.plugins.t2t.api.text_files import (
    text2class_txt_iterator,
    text2real_txt_iterator,
    text2self_txt_iterator,
    text2text_txt_iterator,
    text2text_txt_tab_iterator,
    txt_line_iterator,
)
from shardwright.registry import DataError, UsageError, parse_example, serialize_example
from shardwright.registry._util.lazy import tf
from shardwright.registry.errors import short_repr

__all__ = [
    "QuestionAndContext2TextProblem",
    "Text2ClassProblem",
    "Text2RealProblem",
    "Text2SelfProblem",
    "Text2TextProblem",
    "Text2textTmpdir",
    "TextConcat2ClassProblem",
    "VocabType",
    "text2class_txt_iterator",
    "text2real_txt_iterator",
    "text2self_txt_iterator",
    "text2text_generate_encoded",
    "text2text_txt_iterator",
    "text2text_txt_tab_iterator",
    "txt_line_iterator",
]

Samples = Iterable[Features]
# With an override of one of these, the pipeline cannot stand in for `generate_data`.
_DEEPER = (
    "generate_data generate_encoded_samples get_or_create_vocab multiprocess_generate _pack_fn _maybe_pack_examples "
    "data_filepaths training_filepaths dev_filepaths test_filepaths"
)


class VocabType:
    CHARACTER, SUBWORD, TOKEN = "character", "subwords", "tokens"


class Text2TextProblem(Problem):
    dataset_splits: Any = property(lambda self: [{"split": "train", "shards": 100}, {"split": "eval", "shards": 1}])
    additional_reserved_tokens: Any = property(lambda self: [])
    vocab_type: Any = VocabType.SUBWORD
    approx_vocab_size: Any = 2**15
    max_subtoken_length: Any = 200
    max_samples_for_vocab: Any = None
    use_vocab_from_other_problem: Any = None
    oov_token: Any = None
    packed_length: Any = None
    packed_spacing: Any = 0
    has_inputs: Any = True
    already_shuffled: Any = False
    inputs_prefix: Any = ""
    targets_prefix: Any = ""

    @property
    def is_generate_per_split(self) -> bool:
        raise undefined(self, "is_generate_per_split")

    @property
    def vocab_filename(self) -> str:
        if other := self.use_vocab_from_other_problem:
            return str(other.vocab_filename)
        ending = f"{int(self.approx_vocab_size)}.subwords" if self.vocab_type == VocabType.SUBWORD else "tokens"
        return f"vocab.{self.dataset_filename()}.{ending}"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        raise undefined(self, "generate_samples(self, data_dir, tmp_dir, dataset_split)")

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        names, most = list(text_fields(self)), self.max_samples_for_vocab
        for count, sample in enumerate(checked(self, self.generate_samples(data_dir, tmp_dir, "train"), names), 1):
            is_past = most and count >= most
            if isinstance(self, TextConcat2ClassProblem):  # T2T goes on with the first input of each sample.
                yield from sample["inputs"][:1] if is_past else sample["inputs"]
                continue
            yield from (sample[name] for name in names)
            if is_past:
                return

    def get_or_create_vocab(self, data_dir: str, tmp_dir: Any, force_get: bool = False) -> Any:
        if self.vocab_type == VocabType.CHARACTER:
            return text_encoder.ByteTextEncoder()
        path = os.path.join(data_dir, self.vocab_filename)
        if self.vocab_type == VocabType.TOKEN:
            return text_encoder.TokenTextEncoder(path, replace_oov=self.oov_token)
        if self.vocab_type != VocabType.SUBWORD:
            raise UsageError(f'vocab_type is "subwords", "tokens" or "character", not {self.vocab_type!r}.')
        if force_get:
            return text_encoder.SubwordTextEncoder(path)
        if other := self.use_vocab_from_other_problem:
            return other.get_or_create_vocab(data_dir, tmp_dir, force_get)
        reserved = text_encoder.RESERVED_TOKENS + list(self.additional_reserved_tokens)
        texts = self.generate_text_for_vocab(data_dir, tmp_dir)
        return generator_utils.get_or_generate_vocab_inner(
            data_dir, self.vocab_filename, self.approx_vocab_size, texts, self.max_subtoken_length, reserved
        )

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        encoder, texts, others = self.get_or_create_vocab(data_dir, tmp_dir), text_fields(self), other_fields(self)
        return (
            others(sample) | encoded(encoder, sample, texts) for sample in checked(self, samples, sample_keys(self))
        )

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if built_by_core(self, data_dir, tmp_dir):
            return
        paths = {
            entry["split"]: self.data_filepaths(entry["split"], data_dir, entry["shards"], self.already_shuffled)
            for entry in self.dataset_splits
        }
        everything = [path for each in paths.values() for path in each]
        if not self.is_generate_per_split:
            paths = {"train": everything}
        for split, each in paths.items():
            if each:
                generator_utils.generate_files(self.generate_encoded_samples(data_dir, tmp_dir, split), each)
        generator_utils.shuffle_dataset(everything, extra_fn=self._pack_fn())

    def _maybe_pack_examples(self, generator: Samples) -> Samples:
        if not self.packed_length:
            return generator
        return generator_utils.pack_examples(
            generator, self.has_inputs, self.packed_length, self.packed_spacing, chop_long_sequences=not self.has_inputs
        )

    def _pack_fn(self) -> Callable[[list[bytes]], Iterable[bytes]] | None:
        def pack(records: list[bytes]) -> Iterable[bytes]:
            return map(serialize_example, self._maybe_pack_examples(map(parse_example, records)))

        return pack if self.packed_length else None

    def feature_encoders(self, data_dir: Any) -> Features:
        return dict.fromkeys(text_fields(self), self.get_or_create_vocab(data_dir, None, force_get=True))

    def example_reading_spec(self) -> tuple[Features, Any]:
        parts = ("", "_segmentation", "_position") if self.packed_length else ("",)
        return {name + part: tf.io.VarLenFeature(tf.int64) for name in text_fields(self) for part in parts}, None


class Text2SelfProblem(Text2TextProblem):
    has_inputs = False


class QuestionAndContext2TextProblem(Text2TextProblem):
    QUESTION_SEPARATOR, QUESTION_SEPARATOR_ID = "<EOQ>", 2
    additional_reserved_tokens = property(lambda self: [self.QUESTION_SEPARATOR])


class Text2ClassProblem(Text2TextProblem):
    @property
    def num_classes(self) -> int:
        raise undefined(self, "num_classes")

    def class_labels(self, data_dir: Any) -> list[str]:
        return [f"ID_{label}" for label in range(self.num_classes)]

    def feature_encoders(self, data_dir: Any) -> Features:
        return super().feature_encoders(data_dir) | {
            "targets": text_encoder.ClassLabelEncoder(self.class_labels(data_dir))
        }

    def example_reading_spec(self) -> tuple[Features, Any]:
        return {"inputs": tf.io.VarLenFeature(tf.int64), "targets": tf.io.FixedLenFeature([1], tf.int64)}, None


class TextConcat2ClassProblem(Text2ClassProblem):
    CONCAT_TOKEN = "$"


class Text2RealProblem(Text2TextProblem):
    ntasks: Any = 1

    def feature_encoders(self, data_dir: Any) -> Features:
        return super().feature_encoders(data_dir) | {"targets": text_encoder.RealEncoder()}

    def example_reading_spec(self) -> tuple[Features, Any]:
        targets = tf.io.FixedLenFeature([self.ntasks], tf.float32)
        return {"inputs": tf.io.VarLenFeature(tf.int64), "targets": targets}, None


class Text2textTmpdir(Text2TextProblem):
    """The pairs of lines of inputs.train.txt and targets.train.txt in tmp_dir, and of the same two with .eval.txt."""

    name = "text2text_tmpdir"
    is_generate_per_split = True
    TRAIN_FILES = ("inputs.train.txt", "targets.train.txt")
    EVAL_FILES = ("inputs.eval.txt", "targets.eval.txt")
    _tmp_dir_override: Any = None

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        names = self.TRAIN_FILES if dataset_split == "train" else self.EVAL_FILES
        return text2text_txt_iterator(*(os.path.join(self._tmp_dir_override or tmp_dir, name) for name in names))


def text2text_generate_encoded(
    sample_generator: Samples,
    vocab: Any,
    targets_vocab: Any = None,
    has_inputs: bool = True,
    inputs_prefix: str = "",
    targets_prefix: str = "",
) -> Iterator[Features]:
    for sample in sample_generator:
        inputs = {"inputs": _ids(vocab, sample["inputs"], inputs_prefix)} if has_inputs else {}
        yield {**sample, **inputs, "targets": _ids(targets_vocab or vocab, sample["targets"], targets_prefix)}


def encoded(encoder: Any, sample: Features, texts: dict[str, dict[str, Any]]) -> Features:
    return {name: _ids(encoder, sample[name], **settings) for name, settings in texts.items()}


def _ids(encoder: Any, text: Any, prefix: str = "", separator: str | None = None) -> list[int]:
    if prefix:
        text = prefix + text_encoder.native_to_unicode(text)
    if separator is None:
        return [*encoder.encode(text), text_encoder.EOS_ID]
    ids: list[int] = []
    for number, part in enumerate(text):
        if number:
            ids += encoder.encode(separator)[:1]
        ids += encoder.encode(part)
    return [*ids, text_encoder.EOS_ID]


def shard_counts(problem: Text2TextProblem) -> dict[str, int]:
    """Of the splits that have shards, by their names on disk."""
    counts = {entry["split"]: entry["shards"] for entry in problem.dataset_splits}
    return {SPLIT_NAMES.get(split, split): count for split, count in counts.items() if count}


def text_fields(problem: Text2TextProblem) -> dict[str, dict[str, Any]]:
    """The keys of a sample that are encoded, each with the settings of its `Text` feature."""
    if isinstance(problem, TextConcat2ClassProblem):
        return {"inputs": {"separator": problem.CONCAT_TOKEN}}
    if isinstance(problem, Text2ClassProblem | Text2RealProblem):
        return {"inputs": {}}
    inputs = {"inputs": {"prefix": problem.inputs_prefix}} if problem.has_inputs else {}
    context: dict[str, dict[str, Any]] = {"context": {}} if isinstance(problem, QuestionAndContext2TextProblem) else {}
    return {**inputs, **context, "targets": {"prefix": problem.targets_prefix}}


def other_fields(problem: Text2TextProblem) -> Callable[[Features], Features]:
    """What is stored of a sample besides its text."""
    if isinstance(problem, Text2ClassProblem):
        return lambda sample: {"targets": [sample["label"]]}
    if isinstance(problem, Text2RealProblem):
        return lambda sample: {"targets": sample["targets"]}
    return dict


def sample_keys(problem: Text2TextProblem) -> list[str]:
    answer = "label" if isinstance(problem, Text2ClassProblem) else "targets"
    return list(dict.fromkeys([*text_fields(problem), answer]))


def checked(problem: Text2TextProblem, samples: Any, keys: list[str]) -> Iterator[Features]:
    """What `generate_samples` gave, without its Nones."""
    where, wanted = f"generate_samples of {type(problem).__name__}", set(keys)
    if samples is None or isinstance(samples, dict):
        raise DataError(f"{where} returned {short_repr(samples)}. It must yield its samples.")
    for sample in samples:
        if hasattr(sample, "keys") and wanted <= set(sample.keys()):
            yield sample
        elif sample is not None:
            raise DataError(f"{where} must yield dicts with the keys {', '.join(keys)}; not {short_repr(sample)}.")


def only_writes_samples(cls: type) -> bool:
    if not issubclass(cls, Text2TextProblem) or any(is_users(cls, member) for member in _DEEPER.split()):
        return False
    # The pipeline packs text alone, and all of it. T2T also packs labels, and leaves the context out.
    packs_otherwise = issubclass(cls, Text2ClassProblem | Text2RealProblem | QuestionAndContext2TextProblem)
    return not (packs_otherwise and is_users(cls, "packed_length"))
