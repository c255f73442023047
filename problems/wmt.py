import io
from collections.abc import Iterator

from shardwright import registry
from shardwright.problems.formats.parallel import Aligned, Translation
from shardwright.problems.formats.t2t_text import sampled_lines, t2t_lines, t2t_subwords
from shardwright.registry import Bytes, Context, Source
from shardwright.registry.sources import Files
from shardwright.registry.vocab import Vocab

COMMENTARY_9 = Source(
    "http://www.statmt.org/wmt14/training-parallel-nc-v9.tgz",
    sha256="cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485",
    size=80418416,
)
COMMENTARY_13 = Source(
    "http://data.statmt.org/wmt18/translation-task/training-parallel-nc-v13.tgz",
    sha256="17992b7e919cfb754c60f4e754148bc23b80706ad0ed7b34150831a554b40c91",
    size=113157482,
)
COMMON_CRAWL = Source(
    "http://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz",
    sha256="c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5",
    size=918311367,
)
EUROPARL = Source(
    "http://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz",
    sha256="0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7",
    size=657632379,
)
GIGA = Source(
    "http://www.statmt.org/wmt10/training-giga-fren.tar",
    sha256="3ff8319f6919393520559bfbc7ad6a747ec81b3abc7be9993b338d4b017b4d9a",
    size=2595102720,
)
UN = Source(
    "http://www.statmt.org/wmt13/training-parallel-un.tgz",
    sha256="29141b5c1eba149a94f7a59d3b1a834b2e47fe0f8758d68dcd77a3d3f497ee47",
    size=2365634246,
)
# Each year's archive is called dev.tgz. The 2017 one keeps that name, because T2T's users already have it.
DEV_2017 = Source("http://data.statmt.org/wmt17/translation-task/dev.tgz")
DEV_2019 = Source(
    "http://data.statmt.org/wmt19/translation-task/dev.tgz",
    filename="wmt19-dev.tgz",
    sha256="7a7deccf82ebb05ba508dba5eb21356492224e8f630ec4f992132b029b4b25e7",
    size=38654961,
)


def english_to(language: str, source: Source, pattern: str) -> Aligned:
    """Return a corpus whose two file names are `pattern` filled with each language's code."""
    return Aligned(source, pattern.format("en"), pattern.format(language))


GERMAN = [
    english_to("de", COMMENTARY_13, "training-parallel-nc-v13/news-commentary-v13.de-en.{}"),
    english_to("de", COMMON_CRAWL, "commoncrawl.de-en.{}"),
    english_to("de", EUROPARL, "training/europarl-v7.de-en.{}"),
]
FRENCH = [
    english_to("fr", COMMON_CRAWL, "commoncrawl.fr-en.{}"),
    english_to("fr", EUROPARL, "training/europarl-v7.fr-en.{}"),
    english_to("fr", COMMENTARY_9, "training/news-commentary-v9.fr-en.{}"),
    english_to("fr", GIGA, "giga-fren.release2.fixed.{}.gz"),
    english_to("fr", UN, "un/undoc.2000.fr-en.{}"),
]


class _Wmt(Translation):
    homepage = "https://www.statmt.org/wmt14/translation-task.html"
    citation = "Bojar et al. (2014). Findings of the 2014 Workshop on Statistical Machine Translation."
    license = "Differs by corpus"


@registry.register
class WmtEnde(_Wmt):
    """English to German: WMT's training corpora, with newstest2013 as dev and newstest2014 as test."""

    corpora = {
        "train": GERMAN,
        "dev": [english_to("de", DEV_2019, "dev/newstest2013.{}")],
        "test": [Aligned(DEV_2019, "dev/newstest2014-deen-ref.en.sgm", "dev/newstest2014-deen-src.de.sgm")],
    }


@registry.register
class WmtEnfr(_Wmt):
    """English to French: WMT's training corpora, with newstest2013 as dev and newstest2014 as test."""

    corpora = {
        "train": FRENCH,
        "dev": [english_to("fr", DEV_2019, "dev/newstest2013.{}")],
        "test": [Aligned(DEV_2019, "dev/newstest2014-fren-ref.en.sgm", "dev/newstest2014-fren-src.fr.sgm")],
    }


class _T2tWmt(_Wmt):
    splits = {"train": 100, "dev": 1}
    vocab: Vocab = t2t_subwords(2**15)

    def lines(self, files: Files, name: str | None) -> Iterator[str]:
        return t2t_lines(files, name)

    def vocab_text(self, context: Context) -> Iterator[str]:
        for corpus in self.corpora["train"]:
            assert isinstance(corpus, Aligned)
            files = self.files_of(corpus, context)
            for name in (corpus.inputs, corpus.targets):
                with files.open(name) as file:
                    size = file.seek(0, io.SEEK_END)
                yield from sampled_lines(t2t_lines(files, name), size)


@registry.register
class TranslateEndeWmt32k(_T2tWmt):
    """WMT English to German as in T2T, with 32,768 subwords."""

    corpora = {"train": GERMAN, "dev": [english_to("de", DEV_2017, "dev/newstest2013.{}")]}


@registry.register
class TranslateEndeWmt8k(TranslateEndeWmt32k):
    """WMT English to German as in T2T, with 8,192 subwords."""

    vocab = t2t_subwords(2**13)


@registry.register
class TranslateEndeWmtCharacters(TranslateEndeWmt32k):
    """WMT English to German as in T2T, as bytes."""

    vocab = Bytes()


@registry.register
class TranslateEnfrWmt32k(_T2tWmt):
    """WMT English to French as in T2T, with 32,768 subwords."""

    corpora = {"train": FRENCH, "dev": [english_to("fr", DEV_2017, "dev/newstest2013.{}")]}


@registry.register
class TranslateEnfrWmt8k(TranslateEnfrWmt32k):
    """WMT English to French as in T2T, with 8,192 subwords."""

    vocab = t2t_subwords(2**13)


@registry.register
class TranslateEnfrWmtCharacters(TranslateEnfrWmt32k):
    """WMT English to French as in T2T, as bytes."""

    vocab = Bytes()
