import re
from collections.abc import Iterator

from shardwright import registry
from shardwright.problems.formats.parallel import Aligned, Translation
from shardwright.registry import Source, Subwords, UsageError

HOST = "https://huggingface.co/datasets/iwslt2017/resolve/ebd7c60d9800c2a1be010a227e5f0a2363730f7a/data"
BILINGUAL = ("ar", "de", "fr", "ja", "ko", "zh")  # Each to and from English, one archive per direction.
MULTILINGUAL = ("de", "en", "it", "nl", "ro")  # Every pair, in one archive.
JOINT = "DeEnItNlRo-DeEnItNlRo"
PINS = {
    JOINT: ("cebb3839b7580f8e4eecf66d75424caa29b9410a9a491a732b2d343626ee0243", 329331279),
    "de-en": ("ebcd53c53c8df742437e3a0fb964772e78764c3f6d4e38df0b6a2f71abc3a8b4", 16751373),
    "en-de": ("623caec69988b224dbe741f16ad90411b93430117a8021c4bb2bcab7ad1eb21e", 16751364),
    "en-fr": ("1f5bd8cd242de15fb58a04af265adb8e604a7e1b805a42cb0de7dfd15447c5c6", 27691674),
    "fr-en": ("a40ca3b9a0064bd1fd582df4ced260dd3e7ff9f6f7bf863f139f74b7a5cabd78", 26872507),
}


class Talks(Aligned):
    """Aligned files of sentences, interspersed with metadata lines about each talk."""

    def sentences(self, lines: Iterator[str], name: str) -> Iterator[str]:
        """Yield the lines that are not metadata."""
        tag = re.compile(r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)[\s/>]")
        return (line for line in lines if not tag.match(line))


@registry.register
class Iwslt2017(Translation):
    """Sentences of TED talks and their translations, with dev2010 as dev and the test sets of 2010 to 2015 as test."""

    pair: str = "en-de"

    homepage = "https://wit3.fbk.eu/"
    citation = "Cettolo et al. (2017). Overview of the IWSLT 2017 Evaluation Campaign."
    license = "CC BY-NC-ND"
    splits = {"train": 10, "dev": 1, "test": 1}
    vocab = Subwords(2**14)

    @property
    def corpora(self) -> dict[str, list[Aligned]]:
        """The files of each split for the chosen language pair."""
        left, _, right = self.pair.partition("-")
        if {left, right} in [{"en", other} for other in BILINGUAL]:
            folder, path, years = self.pair, f"2017-01-trnted/texts/{left}/{right}", range(2010, 2016)
        elif left != right and left in MULTILINGUAL and right in MULTILINGUAL:
            folder, path, years = JOINT, "2017-01-trnmted/texts/DeEnItNlRo/DeEnItNlRo", range(2010, 2011)
        else:
            raise UsageError(
                f"iwslt2017 has no pair {self.pair!r}. Write a pair like en-de: en with one of {', '.join(BILINGUAL)}, "
                f"or any two of {', '.join(MULTILINGUAL)}."
            )
        sha256, size = PINS.get(folder, (None, None))
        source = Source(f"{HOST}/{path}/{folder}.tgz", sha256=sha256, size=size)

        def xml(name: str) -> Aligned:
            stem = f"{folder}/IWSLT17.TED.{name}.{self.pair}"
            return Aligned(source, f"{stem}.{left}.xml", f"{stem}.{right}.xml")

        train = f"{folder}/train.tags.{self.pair}"
        return {
            "train": [Talks(source, f"{train}.{left}", f"{train}.{right}")],
            "dev": [xml("dev2010")],
            "test": [xml(f"tst{year}") for year in years],
        }
