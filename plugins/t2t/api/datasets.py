"""T2T's own problems, for users to subclass. Each takes its settings and examples from our namesake."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from shardwright import registry
from shardwright.plugins.t2t import session
from shardwright.plugins.t2t.api import image_utils, text_problems
from shardwright.plugins.t2t.api.problem import SPLIT_NAMES, Features
from shardwright.plugins.t2t.api.text_problems import Samples, VocabType
from shardwright.plugins.t2t.api.translate import TranslateProblem
from shardwright.plugins.t2t.lacking import lacks
from shardwright.problems import cifar, cnn_dailymail, imdb, lm1b, mnist, ptb, snli, wmt
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.resolve import fetch_sources

C = TypeVar("C", bound=type)
NAMESAKES: dict[Any, Any] = {}


def namesake_of(ours: Any, name: str | None = None) -> Callable[[C], C]:
    """The class takes the name, the shards and the kind of vocabulary of `ours`."""

    def decorate(cls: C) -> C:
        settings: dict[str, Any] = {"name": name or ours.name}
        if issubclass(cls, text_problems.Text2TextProblem):
            splits = {split: ours.splits[stem] for split, stem in SPLIT_NAMES.items() if stem in ours.splits}
            vocab = next(text.vocab for text in ours().features.values() if isinstance(text, registry.Text))
            settings["dataset_splits"] = property(lambda _: [{"split": s, "shards": n} for s, n in splits.items()])
            settings["is_generate_per_split"] = True
            if isinstance(vocab, registry.Subwords):
                settings |= {"approx_vocab_size": vocab.size, "max_samples_for_vocab": vocab.max_samples}
            elif isinstance(vocab, registry.Bytes):
                settings["vocab_type"] = VocabType.CHARACTER
        for member, value in settings.items():
            setattr(cls, member, value)
        NAMESAKES[cls] = ours
        return cls

    return decorate


def _contexts(ours: registry.Problem, tmp_dir: str, split: str) -> Iterator[registry.Context]:
    job = fetch_sources(Plan(ours, session.current().settings(tmp_dir, tmp_dir)), [split])
    return (job.context(part=part) for part in ours.parts(split, job.context()))


def _examples(ours: registry.Problem, tmp_dir: str, dataset_split: str) -> Iterator[Any]:
    split = SPLIT_NAMES[dataset_split] if SPLIT_NAMES[dataset_split] in ours.splits else "dev"
    for context in _contexts(ours, tmp_dir, split):
        yield from ours.generator(split, context)


def _labelled(ours: Any, tmp_dir: str, dataset_split: str) -> Samples:
    ids = ours.features["targets"].ids
    return ({"inputs": one["inputs"], "label": ids[one["targets"]]} for one in _examples(ours, tmp_dir, dataset_split))


@namesake_of(imdb.Imdb, "sentiment_imdb")
@lacks(hooks="URL doc_generator")
class SentimentIMDB(text_problems.Text2ClassProblem):
    num_classes = 2

    def class_labels(self, data_dir: Any) -> list[str]:
        return list(imdb.SENTIMENT.names)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _labelled(imdb.Imdb(), tmp_dir, dataset_split)


@namesake_of(imdb.SentimentImdbCharacters)
class SentimentIMDBCharacters(SentimentIMDB): ...


@namesake_of(snli.StanfordNli)
@lacks(hooks="_SNLI_URL _maybe_download_corpora example_generator")
class StanfordNLI(text_problems.TextConcat2ClassProblem):
    num_classes = 3

    def class_labels(self, data_dir: Any) -> list[str]:
        return list(snli.T2T_LABEL.names)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _labelled(snli.StanfordNli(), tmp_dir, dataset_split)


@namesake_of(snli.StanfordNliCharacters)
class StanfordNLICharacters(StanfordNLI): ...


@namesake_of(ptb.LanguagemodelPtb10k)
class LanguagemodelPtb10k(text_problems.Text2SelfProblem):
    vocab_type = VocabType.TOKEN
    vocab_filename = "vocab.lmptb.10000"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        if self.vocab_type == VocabType.CHARACTER:
            return _examples(ptb.LanguagemodelPtbCharacters(), tmp_dir, dataset_split)
        ours: Any = ptb.LanguagemodelPtb10k()
        texts = (example["targets"] for example in _examples(ours, tmp_dir, "train"))
        if self.vocab_type == VocabType.TOKEN:
            registry.get_or_generate_vocab(data_dir, self.vocab_filename, ours.features["targets"].vocab, texts)
        return _examples(ours, tmp_dir, dataset_split)


@namesake_of(ptb.LanguagemodelPtbCharacters)
class LanguagemodelPtbCharacters(LanguagemodelPtb10k): ...


@namesake_of(lm1b.LanguagemodelLm1b32k)
class LanguagemodelLm1b32k(text_problems.Text2SelfProblem):
    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _examples(lm1b.LanguagemodelLm1b32k(), tmp_dir, dataset_split)


@namesake_of(lm1b.LanguagemodelLm1b8k)
class LanguagemodelLm1b8k(LanguagemodelLm1b32k): ...


@namesake_of(lm1b.LanguagemodelLm1bCharacters)
class LanguagemodelLm1bCharacters(LanguagemodelLm1b32k): ...


@namesake_of(lm1b.LanguagemodelLm1b32kPacked)
class LanguagemodelLm1b32kPacked(LanguagemodelLm1b32k):
    packed_length = lm1b.LanguagemodelLm1b32kPacked.packed_length
    use_vocab_from_other_problem = property(lambda self: LanguagemodelLm1b32k())


@namesake_of(cnn_dailymail.SummarizeCnnDailymail32k)
class SummarizeCnnDailymail32k(text_problems.Text2TextProblem):
    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _examples(cnn_dailymail.SummarizeCnnDailymail32k(), tmp_dir, dataset_split)

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        ours = cnn_dailymail.SummarizeCnnDailymail32k()
        yield from ours.vocab_text(next(_contexts(ours, tmp_dir, "train")))


def _listed(corpora: Sequence[Any]) -> list[Any]:
    return [[corpus.source.url, (corpus.inputs, corpus.targets)] for corpus in corpora]


_ENDE_TRAIN_DATASETS, _ENDE_EVAL_DATASETS = map(_listed, wmt.TranslateEndeWmt32k.corpora.values())
_ENFR_TRAIN_LARGE_DATA, _ENFR_TEST_LARGE_DATA = map(_listed, wmt.TranslateEnfrWmt32k.corpora.values())


@namesake_of(wmt.TranslateEndeWmt32k)
class TranslateEndeWmt32k(TranslateProblem):
    additional_training_datasets: Any = ()

    def source_data_files(self, dataset_split: str) -> Sequence[Any]:
        train = [*_ENDE_TRAIN_DATASETS, *self.additional_training_datasets]
        return train if dataset_split == "train" else list(_ENDE_EVAL_DATASETS)


@namesake_of(wmt.TranslateEndeWmt8k)
class TranslateEndeWmt8k(TranslateEndeWmt32k): ...


@namesake_of(wmt.TranslateEndeWmtCharacters)
class TranslateEndeWmtCharacters(TranslateEndeWmt8k): ...


@namesake_of(wmt.TranslateEnfrWmt32k)
@lacks(hooks="use_small_dataset")
class TranslateEnfrWmt32k(TranslateProblem):
    def source_data_files(self, dataset_split: str) -> Sequence[Any]:
        return list(_ENFR_TRAIN_LARGE_DATA if dataset_split == "train" else _ENFR_TEST_LARGE_DATA)

    def vocab_data_files(self) -> Sequence[Any]:
        return list(_ENFR_TRAIN_LARGE_DATA)


@namesake_of(wmt.TranslateEnfrWmt8k)
class TranslateEnfrWmt8k(TranslateEnfrWmt32k): ...


@namesake_of(wmt.TranslateEnfrWmtCharacters)
class TranslateEnfrWmtCharacters(TranslateEnfrWmt32k): ...


class _Pictures(image_utils.Image2ClassProblem):
    is_small = True
    train_shards = 10
    num_classes = 10

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterator[Features]:
        ours = next(NAMESAKES[cls] for cls in type(self).__mro__ if cls in NAMESAKES)
        for batch in _examples(ours(), tmp_dir, "train" if is_training else "eval"):
            images = batch.columns["image"]
            yield from image_utils.image_generator(
                images.reshape(*images.shape[:3], -1), batch.columns["image/class/label"]
            )


@namesake_of(mnist.ImageMnist)
class ImageMnist(_Pictures):
    num_channels = 1
    class_labels = tuple("0123456789")


@namesake_of(mnist.ImageFashionMnist)
class ImageFashionMnist(ImageMnist): ...


@namesake_of(cifar.ImageCifar10)
class ImageCifar10(_Pictures):
    class_labels = cifar.CLASSES


@namesake_of(cifar.ImageCifar100)
class ImageCifar100(_Pictures):
    num_classes = 100


@namesake_of(cifar.ImageCifar20)
class ImageCifar20(_Pictures):
    num_classes = 20


_LISTS = ["_ENDE_TRAIN_DATASETS", "_ENDE_EVAL_DATASETS", "_ENFR_TRAIN_LARGE_DATA", "_ENFR_TEST_LARGE_DATA"]
__all__ = [*_LISTS, *(cls.__name__ for cls in NAMESAKES)]
