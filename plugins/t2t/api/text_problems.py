"""`tensor2tensor.data_generators.text_problems`: base classes for text datasets.

The `_shardwright_*` methods describe what each base class stores, and the adapter turns that into features for the
core's pipeline. T2T's own methods do the same work one sample at a time, for subclasses that override one of them.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from shardwright import registry
from shardwright.plugins.t2t import building
from shardwright.plugins.t2t.adapter import OwnFilesAdapter, SampleAdapter
from shardwright.plugins.t2t.api import generator_utils, text_encoder
from shardwright.plugins.t2t.api.problem import Problem, undefined
from shardwright.plugins.t2t.introspection import user_overrides
from shardwright.plugins.t2t.samples import (
    SPLIT_NAMES,
    Features,
    TextFields,
    VocabType,
    encode_fields,
    encode_text,
    validate_samples,
)
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.registry import UsageError, parse_example, serialize_example
from shardwright.registry.plugin_api import tf

__all__ = [
    "QuestionAndContext2TextProblem",
    "Text2ClassProblem",
    "Text2RealProblem",
    "Text2SelfProblem",
    "Text2TextProblem",
    "Text2textTmpdir",
    "Text2textTmpdirTokens",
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

log = logging.getLogger("shardwright")
Samples = Iterable[Features]
# If a user overrides one of these, the core's pipeline cannot replace `generate_data`.
_LOW_LEVEL_MEMBERS = (
    "generate_data generate_encoded_samples get_or_create_vocab multiprocess_generate _pack_fn _maybe_pack_examples "
    "data_filepaths training_filepaths dev_filepaths test_filepaths"
)


class Text2TextProblem(Problem):
    """A dataset of samples with the texts "inputs" and "targets"."""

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
        """Whether `generate_samples` is called for each split, rather than once for all shards."""
        raise undefined(self, "is_generate_per_split")

    @property
    def vocab_filename(self) -> str:
        """The vocabulary's file name in `data_dir`."""
        if other := self.use_vocab_from_other_problem:
            return str(other.vocab_filename)
        suffix = f"{int(self.approx_vocab_size)}.subwords" if self.vocab_type == VocabType.SUBWORD else "tokens"
        return f"vocab.{self.dataset_filename()}.{suffix}"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        """Yield a dict of text for each sample of the split."""
        raise undefined(self, "generate_samples(self, data_dir, tmp_dir, dataset_split)")

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        """Yield the texts to train the vocabulary on. By default they come from the train split."""
        names, limit = list(self._shardwright_text_fields()), self.max_samples_for_vocab
        samples = self.generate_samples(data_dir, tmp_dir, "train")
        for count, sample in enumerate(validate_samples(self, samples, names), 1):
            at_limit = limit and count >= limit
            if isinstance(self, TextConcat2ClassProblem):  # Past the limit, T2T still takes each first input.
                yield from sample["inputs"][:1] if at_limit else sample["inputs"]
                continue
            yield from (sample[name] for name in names)
            if at_limit:
                return

    def get_or_create_vocab(self, data_dir: str, tmp_dir: Any, force_get: bool = False) -> Any:
        """Return the encoder, training a subword vocabulary if it is missing and `force_get` is false."""
        if self.vocab_type == VocabType.CHARACTER:
            return text_encoder.ByteTextEncoder()
        path = os.path.join(data_dir, self.vocab_filename)
        if self.vocab_type == VocabType.TOKEN:
            return text_encoder.TokenTextEncoder(path, replace_oov=self.oov_token)
        if self.vocab_type != VocabType.SUBWORD:
            raise UsageError(f'vocab_type must be "subwords", "tokens" or "character", not {self.vocab_type!r}.')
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
        """Yield the samples with their text converted to ids."""
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        encoder, fields = self.get_or_create_vocab(data_dir, tmp_dir), self._shardwright_text_fields()
        return (
            self._shardwright_other_values(sample) | encode_fields(encoder, sample, fields)
            for sample in validate_samples(self, samples, self._shardwright_sample_keys())
        )

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if building.delegate_to_core(self, data_dir, tmp_dir):
            return
        paths = {
            entry["split"]: self.data_filepaths(entry["split"], data_dir, entry["shards"], self.already_shuffled)
            for entry in self.dataset_splits
        }
        all_paths = [path for shards in paths.values() for path in shards]
        if not self.is_generate_per_split:
            paths = {"train": all_paths}
        for split, shards in paths.items():
            if shards:
                generator_utils.generate_files(self.generate_encoded_samples(data_dir, tmp_dir, split), shards)
        generator_utils.shuffle_dataset(all_paths, extra_fn=self._pack_fn())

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
        return dict.fromkeys(self._shardwright_text_fields(), self.get_or_create_vocab(data_dir, None, force_get=True))

    def example_reading_spec(self) -> tuple[Features, Any]:
        parts = ("", "_segmentation", "_position") if self.packed_length else ("",)
        names = self._shardwright_text_fields()
        return {name + part: tf.io.VarLenFeature(tf.int64) for name in names for part in parts}, None

    _shardwright_answer_key = "targets"  # The key of a sample's expected output.
    _shardwright_has_context = False

    @classmethod
    def _shardwright_adapter(cls) -> type[registry.Problem]:
        # The pipeline packs every text feature and nothing else. T2T also packs labels, and drops the context.
        packs_differently = cls._shardwright_has_context or issubclass(cls, Text2ClassProblem | Text2RealProblem)
        members = _LOW_LEVEL_MEMBERS.split() + (["packed_length"] if packs_differently else [])
        return OwnFilesAdapter if any(user_overrides(cls, member) for member in members) else SampleAdapter

    def _shardwright_splits(self) -> dict[str, int]:
        counts = {entry["split"]: entry["shards"] for entry in self.dataset_splits}
        return {SPLIT_NAMES.get(split, split): count for split, count in counts.items() if count}

    def _shardwright_text_fields(self) -> TextFields:
        """Return the keys of a sample that are encoded, each with the arguments of its `Text` feature."""
        inputs = {"inputs": {"prefix": self.inputs_prefix}} if self.has_inputs else {}
        context: TextFields = {"context": {}} if self._shardwright_has_context else {}
        return {**inputs, **context, "targets": {"prefix": self.targets_prefix}}

    def _shardwright_other_values(self, sample: Features) -> Features:
        """Return what is stored of a sample besides its encoded text."""
        return dict(sample)

    def _shardwright_sample_keys(self) -> list[str]:
        """Return the keys that every sample must have."""
        return list(dict.fromkeys([*self._shardwright_text_fields(), self._shardwright_answer_key]))


class Text2SelfProblem(Text2TextProblem):
    """A language modelling dataset, whose samples have only "targets"."""

    has_inputs = False


class QuestionAndContext2TextProblem(Text2TextProblem):
    """A dataset whose samples also have the text "context"."""

    QUESTION_SEPARATOR, QUESTION_SEPARATOR_ID = "<EOQ>", 2
    additional_reserved_tokens = property(lambda self: [self.QUESTION_SEPARATOR])
    _shardwright_has_context = True


class Text2ClassProblem(Text2TextProblem):
    """A classification dataset, whose samples have the text "inputs" and an integer "label"."""

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        raise undefined(self, "num_classes")

    def class_labels(self, data_dir: Any) -> list[str]:
        """Return the class names."""
        return [f"ID_{label}" for label in range(self.num_classes)]

    def feature_encoders(self, data_dir: Any) -> Features:
        return super().feature_encoders(data_dir) | {
            "targets": text_encoder.ClassLabelEncoder(self.class_labels(data_dir))
        }

    def example_reading_spec(self) -> tuple[Features, Any]:
        return {"inputs": tf.io.VarLenFeature(tf.int64), "targets": tf.io.FixedLenFeature([1], tf.int64)}, None

    _shardwright_answer_key = "label"

    def _shardwright_text_fields(self) -> TextFields:
        return {"inputs": {}}

    def _shardwright_other_values(self, sample: Features) -> Features:
        return {"targets": [sample["label"]]}


class TextConcat2ClassProblem(Text2ClassProblem):
    """A classification dataset whose "inputs" is a list of texts, joined by `CONCAT_TOKEN`."""

    CONCAT_TOKEN = "$"

    def _shardwright_text_fields(self) -> TextFields:
        return {"inputs": {"separator": self.CONCAT_TOKEN}}


class Text2RealProblem(Text2TextProblem):
    """A regression dataset, whose "targets" is a list of `ntasks` floats."""

    ntasks: Any = 1

    def feature_encoders(self, data_dir: Any) -> Features:
        return super().feature_encoders(data_dir) | {"targets": text_encoder.RealEncoder()}

    def example_reading_spec(self) -> tuple[Features, Any]:
        targets = tf.io.FixedLenFeature([self.ntasks], tf.float32)
        return {"inputs": tf.io.VarLenFeature(tf.int64), "targets": targets}, None

    def _shardwright_text_fields(self) -> TextFields:
        return {"inputs": {}}

    def _shardwright_other_values(self, sample: Features) -> Features:
        return {"targets": sample["targets"]}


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


class Text2textTmpdirTokens(Text2textTmpdir):
    """The files of text2text_tmpdir, encoded with the tokens that vocab.txt in tmp_dir lists, one per line."""

    name = "text2text_tmpdir_tokens"
    vocab_type = VocabType.TOKEN
    oov_token = "<UNK>"

    def _generate_vocab(self, tmp_dir: str) -> text_encoder.TokenTextEncoder:
        tokens = txt_line_iterator(os.path.join(tmp_dir, "vocab.txt"))
        return text_encoder.TokenTextEncoder(None, vocab_list=[self.oov_token, *tokens])

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        if not gfile.Exists(path := os.path.join(data_dir, self.vocab_filename)):
            self._generate_vocab(tmp_dir).store_to_file(path)
        return super().generate_samples(data_dir, tmp_dir, dataset_split)


def text2text_generate_encoded(
    sample_generator: Samples,
    vocab: Any,
    targets_vocab: Any = None,
    has_inputs: bool = True,
    inputs_prefix: str = "",
    targets_prefix: str = "",
) -> Iterator[Features]:
    """Yield the samples with "inputs" and "targets" converted to ids."""
    for sample in sample_generator:
        inputs = {"inputs": encode_text(vocab, sample["inputs"], inputs_prefix)} if has_inputs else {}
        yield {**sample, **inputs, "targets": encode_text(targets_vocab or vocab, sample["targets"], targets_prefix)}


def txt_line_iterator(txt_path: str) -> Iterator[str]:
    """Yield the stripped lines of a text file."""
    return map(str.strip, gfile.lines(txt_path))


def read_line_pairs(first: str, second: str) -> Iterator[tuple[str, str]]:
    """Yield the lines of two files in pairs. Like T2T it stops when the shorter file ends, but it also warns."""
    for count, (left, right) in enumerate(zip_longest(txt_line_iterator(first), txt_line_iterator(second))):
        if left is None or right is None:
            short, long = (first, second) if left is None else (second, first)
            log.warning("%s ends after %d lines, so the rest of %s is skipped. Are they aligned?", short, count, long)
            return
        yield left, right


def text2text_txt_iterator(source_txt_path: str, target_txt_path: str) -> Samples:
    """Yield samples from a file of inputs and a file of targets."""
    return (
        {"inputs": inputs, "targets": targets} for inputs, targets in read_line_pairs(source_txt_path, target_txt_path)
    )


def text2self_txt_iterator(txt_path: str) -> Samples:
    """Yield a sample for each line of a file."""
    return ({"targets": line} for line in txt_line_iterator(txt_path))


def text2class_txt_iterator(
    source_txt_path: str, label_txt_path: str, class_strs: Sequence[str] | None = None
) -> Samples:
    """Yield samples from a file of inputs and a file of labels."""
    ids = {name: id_ for id_, name in enumerate(class_strs or ())}
    for inputs, label in read_line_pairs(source_txt_path, label_txt_path):
        yield {"inputs": inputs, "label": ids[label] if ids else int(label)}


def text2real_txt_iterator(source_txt_path: str, target_txt_path: str) -> Samples:
    """Yield samples from a file of inputs and a file of numbers."""
    for inputs, numbers in read_line_pairs(source_txt_path, target_txt_path):
        yield {"inputs": inputs, "targets": [float(number) for number in numbers.split()]}


def text2text_txt_tab_iterator(txt_path: str) -> Samples:
    """Yield samples from a file with a tab between inputs and targets."""
    for line in txt_line_iterator(txt_path):
        inputs, tab, targets = line.partition("\t")
        if tab:
            yield {"inputs": inputs.strip(), "targets": targets.strip()}
