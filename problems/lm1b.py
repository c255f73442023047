from collections.abc import Iterator

from shardwright import registry
from shardwright.problems.formats.t2t_text import t2t_lines, t2t_subwords
from shardwright.registry import Bytes, Context, Examples, Feature, Source, Subwords, Tensor, Text, VocabOf
from shardwright.registry.sources import Files

ROOT = "1-billion-word-language-modeling-benchmark-r13output"
TRAINING = f"{ROOT}/training-monolingual.tokenized.shuffled/news.en-*-of-00100"
HELD_OUT = f"{ROOT}/heldout-monolingual.tokenized.shuffled/news.en.heldout-*-of-00050"


@registry.register
class Lm1b(registry.Problem):
    """The One Billion Word benchmark: news sentences, with UNK for each word outside its original vocabulary."""

    homepage = "https://www.statmt.org/lm-benchmark/"
    citation = (
        "Chelba et al. (2013). One Billion Word Benchmark for Measuring Progress in Statistical Language Modeling."
    )
    sources = {
        "text": Source(
            f"http://www.statmt.org/lm-benchmark/{ROOT}.tar.gz",
            sha256="01ba60381110baf7f189dfd2b8374de371e8c9a340835793f190bdae9e90a34e",
            size=1792209805,
        ),
        "words": Source(
            "http://download.tensorflow.org/models/LM_LSTM_CNN/vocab-2016-09-10.txt",
            alternatives=[Source(filename="vocab-2016-09-10.txt.en")],  # As T2T saved it.
        ),
    }
    splits = {"train": 100, "dev": 1, "test": 1}
    features: dict[str, Feature] = {"targets": Text(Subwords(2**15, max_samples=10**6))}

    def parts(self, split: str, context: Context) -> list[str]:
        names = sorted(context.files["text"].names(TRAINING if split == "train" else HELD_OUT))
        return {"train": names, "dev": names[:1], "test": names[1:]}[split]

    def generator(self, split: str, context: Context) -> Examples:
        known = {line.strip() for line in self.lines(context.files["words"], None)}
        for line in self.lines(context.files["text"], context.part):
            words = line.split()
            if not known.issuperset(words):
                words = [word if word in known else "UNK" for word in words]
            yield {"targets": " ".join(words)}

    def lines(self, files: Files, name: str | None) -> Iterator[str]:
        """Yield the lines of a file. The T2T variants override this to read as T2T does."""
        return files.lines(name)


@registry.register
class LanguagemodelLm1b32k(Lm1b):
    """The One Billion Word benchmark as in T2T, with 32,768 subwords."""

    splits = {"train": 100, "dev": 1}
    features = {"targets": Text(t2t_subwords(2**15, max_samples=63_000))}

    def lines(self, files: Files, name: str | None) -> Iterator[str]:
        return t2t_lines(files, name)


@registry.register
class LanguagemodelLm1b8k(LanguagemodelLm1b32k):
    """The One Billion Word benchmark as in T2T, with 8,192 subwords."""

    features = {"targets": Text(t2t_subwords(2**13, max_samples=63_000))}


@registry.register
class LanguagemodelLm1bCharacters(LanguagemodelLm1b32k):
    """The One Billion Word benchmark as in T2T, as bytes."""

    features = {"targets": Text(Bytes())}


@registry.register
class LanguagemodelLm1b32kPacked(LanguagemodelLm1b32k):
    """The One Billion Word benchmark as in T2T, with 32,768 subwords, packed into rows of up to 256."""

    packed_length = 256
    features = {"inputs": Tensor("int64", (None,), default=[0]), "targets": Text(VocabOf(LanguagemodelLm1b32k()))}
