"""T2T's own problems, for users to subclass. Each takes its settings and examples from a built-in problem."""

from __future__ import annotations

import dataclasses
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from shardwright import registry
from shardwright.plugins.t2t import building, session
from shardwright.plugins.t2t.api import image_utils, text_problems
from shardwright.plugins.t2t.api.problem import Problem
from shardwright.plugins.t2t.api.text_problems import Samples
from shardwright.plugins.t2t.api.translate import TranslateProblem
from shardwright.plugins.t2t.introspection import user_overrides
from shardwright.plugins.t2t.samples import SPLIT_NAMES, Features, VocabType
from shardwright.plugins.t2t.unsupported import raise_unsupported, with_placeholders
from shardwright.problems import (
    cifar,
    cnn_dailymail,
    coco,
    fsns,
    gene_expression,
    imdb,
    lm1b,
    mnist,
    ptb,
    snli,
    wikipedia_xml,
    wmt,
)
from shardwright.registry.plugin_api import preview

log = logging.getLogger("shardwright")
C = TypeVar("C", bound=type)
CLASSES: list[Any] = []


def backed_by(builtin: Any, name: str | None = None) -> Callable[[C], C]:
    """Give a T2T class the name, shard counts and vocabulary settings of a built-in problem."""

    def decorate(cls: C) -> C:
        settings: dict[str, Any] = {"name": name or builtin.name, "_shardwright_builtin": builtin}
        if issubclass(cls, text_problems.Text2TextProblem):
            splits = {split: builtin.splits[stem] for split, stem in SPLIT_NAMES.items() if stem in builtin.splits}
            vocab = next((used for feature in builtin().features.values() for used in feature.used_vocabs()), None)
            settings["dataset_splits"] = property(lambda _: [{"split": s, "shards": n} for s, n in splits.items()])
            settings["is_generate_per_split"] = True
            if isinstance(vocab, registry.Subwords):
                settings |= {"approx_vocab_size": vocab.size, "max_samples_for_vocab": vocab.max_samples}
            elif isinstance(vocab, registry.Bytes):
                settings["vocab_type"] = VocabType.CHARACTER
        for member, value in settings.items():
            setattr(cls, member, value)
        CLASSES.append(cls)
        return cls

    return decorate


def _contexts(builtin: registry.Problem, tmp_dir: str, split: str) -> Iterator[registry.Context]:
    context = preview(builtin, dataclasses.replace(session.current().settings(tmp_dir, tmp_dir), splits=[split]))
    return (dataclasses.replace(context, part=part) for part in builtin.parts(split, context))


def _examples(builtin: registry.Problem, tmp_dir: str, dataset_split: str) -> Iterator[Any]:
    split = SPLIT_NAMES[dataset_split] if SPLIT_NAMES[dataset_split] in builtin.splits else "dev"
    for context in _contexts(builtin, tmp_dir, split):
        yield from builtin.generator(split, context)


def _labelled_samples(builtin: Any, tmp_dir: str, dataset_split: str) -> Samples:
    ids = builtin.features["targets"].ids
    examples = _examples(builtin, tmp_dir, dataset_split)
    return ({"inputs": example["inputs"], "label": ids[example["targets"]]} for example in examples)


@backed_by(imdb.Imdb, "sentiment_imdb")
@with_placeholders(hooks="URL doc_generator")
class SentimentIMDB(text_problems.Text2ClassProblem):
    """IMDB movie reviews, in subwords."""

    num_classes = 2

    def class_labels(self, data_dir: Any) -> list[str]:
        return list(imdb.SENTIMENT.names)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _labelled_samples(imdb.Imdb(), tmp_dir, dataset_split)


@backed_by(imdb.SentimentImdbCharacters)
class SentimentIMDBCharacters(SentimentIMDB):
    """IMDB movie reviews, in bytes."""


@backed_by(snli.StanfordNli)
@with_placeholders(hooks="_SNLI_URL _maybe_download_corpora example_generator")
class StanfordNLI(text_problems.TextConcat2ClassProblem):
    """SNLI sentence pairs, in subwords."""

    num_classes = 3

    def class_labels(self, data_dir: Any) -> list[str]:
        return list(snli.T2T_LABEL.names)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _labelled_samples(snli.StanfordNli(), tmp_dir, dataset_split)


@backed_by(snli.StanfordNliCharacters)
class StanfordNLICharacters(StanfordNLI):
    """SNLI sentence pairs, in bytes."""


@backed_by(ptb.LanguagemodelPtb10k)
class LanguagemodelPtb10k(text_problems.Text2SelfProblem):
    """The Penn Treebank, in words."""

    vocab_type = VocabType.TOKEN
    vocab_filename = "vocab.lmptb.10000"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        if self.vocab_type == VocabType.CHARACTER:
            return _examples(ptb.LanguagemodelPtbCharacters(), tmp_dir, dataset_split)
        builtin: Any = ptb.LanguagemodelPtb10k()
        texts = (example["targets"] for example in _examples(builtin, tmp_dir, "train"))
        if self.vocab_type == VocabType.TOKEN:
            registry.get_or_generate_vocab(data_dir, self.vocab_filename, builtin.features["targets"].vocab, texts)
        return _examples(builtin, tmp_dir, dataset_split)


@backed_by(ptb.LanguagemodelPtbCharacters)
class LanguagemodelPtbCharacters(LanguagemodelPtb10k):
    """The Penn Treebank, in bytes."""


@backed_by(lm1b.LanguagemodelLm1b32k)
class LanguagemodelLm1b32k(text_problems.Text2SelfProblem):
    """The One Billion Word benchmark, with 32,768 subwords."""

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _examples(lm1b.LanguagemodelLm1b32k(), tmp_dir, dataset_split)


@backed_by(lm1b.LanguagemodelLm1b8k)
class LanguagemodelLm1b8k(LanguagemodelLm1b32k):
    """The One Billion Word benchmark, with 8,192 subwords."""


@backed_by(lm1b.LanguagemodelLm1bCharacters)
class LanguagemodelLm1bCharacters(LanguagemodelLm1b32k):
    """The One Billion Word benchmark, in bytes."""


@backed_by(lm1b.LanguagemodelLm1b32kPacked)
class LanguagemodelLm1b32kPacked(LanguagemodelLm1b32k):
    """The One Billion Word benchmark, with 32,768 subwords and packed rows."""

    packed_length = lm1b.LanguagemodelLm1b32kPacked.packed_length
    use_vocab_from_other_problem = property(lambda self: LanguagemodelLm1b32k())


@backed_by(cnn_dailymail.SummarizeCnnDailymail32k)
class SummarizeCnnDailymail32k(text_problems.Text2TextProblem):
    """CNN and Daily Mail articles with their highlights."""

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _examples(cnn_dailymail.SummarizeCnnDailymail32k(), tmp_dir, dataset_split)

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        builtin = cnn_dailymail.SummarizeCnnDailymail32k()
        yield from builtin.vocab_text(next(_contexts(builtin, tmp_dir, "train")))


def _as_t2t_corpora(corpora: Sequence[Any]) -> list[Any]:
    return [[corpus.source.url, (corpus.inputs, corpus.targets)] for corpus in corpora]


_ENDE_TRAIN_DATASETS, _ENDE_EVAL_DATASETS = map(_as_t2t_corpora, wmt.TranslateEndeWmt32k.corpora.values())
_ENFR_TRAIN_LARGE_DATA, _ENFR_TEST_LARGE_DATA = map(_as_t2t_corpora, wmt.TranslateEnfrWmt32k.corpora.values())


@backed_by(wmt.TranslateEndeWmt32k)
class TranslateEndeWmt32k(TranslateProblem):
    """WMT English to German, with 32,768 subwords."""

    additional_training_datasets: Any = ()

    def source_data_files(self, dataset_split: str) -> Sequence[Any]:
        train = [*_ENDE_TRAIN_DATASETS, *self.additional_training_datasets]
        return train if dataset_split == "train" else list(_ENDE_EVAL_DATASETS)


@backed_by(wmt.TranslateEndeWmt8k)
class TranslateEndeWmt8k(TranslateEndeWmt32k):
    """WMT English to German, with 8,192 subwords."""


@backed_by(wmt.TranslateEndeWmtCharacters)
class TranslateEndeWmtCharacters(TranslateEndeWmt8k):
    """WMT English to German, in bytes."""


@backed_by(wmt.TranslateEnfrWmt32k)
@with_placeholders(hooks="use_small_dataset")
class TranslateEnfrWmt32k(TranslateProblem):
    """WMT English to French, with 32,768 subwords."""

    def source_data_files(self, dataset_split: str) -> Sequence[Any]:
        return list(_ENFR_TRAIN_LARGE_DATA if dataset_split == "train" else _ENFR_TEST_LARGE_DATA)

    def vocab_data_files(self) -> Sequence[Any]:
        return list(_ENFR_TRAIN_LARGE_DATA)


@backed_by(wmt.TranslateEnfrWmt8k)
class TranslateEnfrWmt8k(TranslateEnfrWmt32k):
    """WMT English to French, with 8,192 subwords."""


@backed_by(wmt.TranslateEnfrWmtCharacters)
class TranslateEnfrWmtCharacters(TranslateEnfrWmt32k):
    """WMT English to French, in bytes."""


class _SmallImages(image_utils.Image2ClassProblem):
    is_small = True
    train_shards = 10
    num_classes = 10
    _shardwright_builtin: Any

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterator[Features]:
        for batch in _examples(self._shardwright_builtin(), tmp_dir, "train" if is_training else "eval"):
            images = batch.columns["image"]
            yield from image_utils.image_generator(
                images.reshape(*images.shape[:3], -1), batch.columns["image/class/label"]
            )


@backed_by(mnist.ImageMnist)
class ImageMnist(_SmallImages):
    """MNIST digits."""

    num_channels = 1
    class_labels = tuple("0123456789")


@backed_by(mnist.ImageFashionMnist)
class ImageFashionMnist(ImageMnist):
    """Fashion-MNIST clothing."""


@backed_by(cifar.ImageCifar10)
class ImageCifar10(_SmallImages):
    """CIFAR-10 photographs."""

    class_labels = cifar.CLASSES


@backed_by(cifar.ImageCifar100)
class ImageCifar100(_SmallImages):
    """CIFAR-100 photographs, labelled with their 100 classes."""

    num_classes = 100


@backed_by(cifar.ImageCifar20)
class ImageCifar20(_SmallImages):
    """CIFAR-100 photographs, labelled with their 20 superclasses."""

    num_classes = 20


def _train_images(problem: _SmallImages, tmp_dir: str) -> list[tuple[Any, int]]:
    """Return each image of the train split with its label, in the order of the source files."""
    pairs: list[tuple[Any, int]] = []
    for batch in _examples(problem._shardwright_builtin(), tmp_dir, "train"):
        images = batch.columns["image"]
        pairs += zip(images.reshape(*images.shape[:3], -1), batch.columns["image/class/label"], strict=True)
    return pairs


def _tuning_split(pairs: list[tuple[Any, int]], is_training: bool, train: int, dev: int) -> Iterator[Features]:
    kept = pairs[:train] if is_training else pairs[train : train + dev]
    return image_utils.image_generator([image for image, _ in kept], [label for _, label in kept])


class ImageMnistTune(ImageMnist):
    """MNIST's training images: 55,000 for train and 5,000 for dev. As in T2T, the two overlap."""

    name = "image_mnist_tune"

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterator[Features]:
        if not is_training:
            log.warning("As in T2T, %s shuffles anew for each split, so most dev images are also in train.", self.name)
        pairs = _train_images(self, tmp_dir)
        random.shuffle(pairs)
        return _tuning_split(pairs, is_training, 55_000, 5_000)


class _CifarTune(_SmallImages):
    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterator[Features]:
        return _tuning_split(_train_images(self, tmp_dir), is_training, 48_000, 2_000)


class ImageCifar10Tune(_CifarTune, ImageCifar10):
    """CIFAR-10's training images: the first 48,000 for train and the last 2,000 for dev."""

    name = "image_cifar10_tune"


class ImageCifar100Tune(_CifarTune, ImageCifar100):
    """CIFAR-100's training images with their 100 classes: the first 48,000 for train and the last 2,000 for dev."""

    name = "image_cifar100_tune"


class ImageCifar20Tune(_CifarTune, ImageCifar20):
    """CIFAR-100's training images with their 20 superclasses, split like those of image_cifar100_tune."""

    name = "image_cifar20_tune"


@with_placeholders("feature_encoders example_reading_spec")
class _Sealed(Problem):
    """A T2T problem that only a built-in problem can generate. A subclass may change its name and model members."""

    _shardwright_builtin: Any

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if user_overrides(type(self), "generate_data"):
            raise_unsupported(f"calling {self._shardwright_builtin.name} from another generate_data")
        building.delegate_to_core(self, data_dir, tmp_dir)

    @classmethod
    def _shardwright_adapter(cls) -> Any:
        return super()._shardwright_adapter() if user_overrides(cls, "generate_data") else cls._shardwright_builtin


_GENOMICS_HOOKS = "chunk_size download_url h5_file num_output_predictions num_shards"
_WIKI_HOOKS = (
    "additional_reserved_tokens approx_vocab_size corpus_url dev_fraction dev_text_filepaths example_generator "
    "file_generator filepath_to_unicode_strings generate_text_for_vocab get_or_create_vocab max_chars_for_vocab "
    "max_dev_chars max_subtoken_length maybe_prepare_text num_dev_shards num_train_shards prepare_to_generate "
    "remainder_policy sequence_length text_filepaths_for_task train_text_filepaths use_vocab_from_other_problem "
    "vocab_filename vocab_type"
)


def _seal(class_name: str, builtin: Any, hooks: str = "") -> Any:
    members = {"name": builtin.name, "_shardwright_builtin": builtin, "__module__": __name__}
    return with_placeholders(hooks=hooks)(type(class_name, (_Sealed,), members))


CLASSES += [
    ImageMnistTune,
    ImageCifar10Tune,
    ImageCifar100Tune,
    ImageCifar20Tune,
    _seal("GenomicsExpressionCage10", gene_expression.GenomicsExpressionCage10, _GENOMICS_HOOKS),
    _seal("GenomicsExpressionGm12878", gene_expression.GenomicsExpressionGm12878, _GENOMICS_HOOKS),
    _seal("GenomicsExpressionL262k", gene_expression.GenomicsExpressionL262k, _GENOMICS_HOOKS),
    _seal("ImageFSNS", fsns.ImageFsns),
    _seal(
        "ImageMsCocoCharacters",
        coco.ImageMsCocoCharacters,
        "dev_shards generator is_character_level train_shards vocab_problem",
    ),
    _seal("LanguagemodelWikiXmlV8kL1k", wikipedia_xml.LanguagemodelWikiXmlV8kL1k, _WIKI_HOOKS),
]
globals().update({cls.__name__: cls for cls in CLASSES})
_CORPUS_LISTS = ["_ENDE_TRAIN_DATASETS", "_ENDE_EVAL_DATASETS", "_ENFR_TRAIN_LARGE_DATA", "_ENFR_TEST_LARGE_DATA"]
__all__ = [*_CORPUS_LISTS, *(cls.__name__ for cls in CLASSES)]
