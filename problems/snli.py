from collections.abc import Iterator

from shardwright import registry
from shardwright.problems.formats.t2t_text import t2t_lines, t2t_subwords
from shardwright.registry import Bytes, Context, DataError, Examples, Label, Source, Subwords, Text

SHA256, SIZE = "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e", 94550081
MEMBER = "snli_1.0/snli_1.0_{}.txt"
T2T_LABEL = Label(["contradiction", "entailment", "neutral"])


@registry.register
class Snli(registry.Problem):
    """Pairs of sentences, labelled by whether the first entails the second, contradicts it or does neither."""

    homepage = "https://nlp.stanford.edu/projects/snli/"
    citation = "Bowman et al. (2015). A Large Annotated Corpus for Learning Natural Language Inference."
    license = "CC BY-SA 4.0"
    sources = {
        "pairs": Source(
            "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
            sha256=SHA256,
            size=SIZE,
            alternatives=[Source(filename="SNLI.zip", sha256=SHA256, size=SIZE)],  # As T2T saved it.
        )
    }
    splits = {"train": 10, "dev": 1, "test": 1}
    features = {
        "premise": Text(Subwords(2**13)),
        "hypothesis": Text(Subwords(2**13)),
        "label": Label(["entailment", "neutral", "contradiction"]),
    }

    def generator(self, split: str, context: Context) -> Examples:
        name = MEMBER.format(split)
        for premise, hypothesis, label in parse_rows(context.files["pairs"].lines(name), name, context):
            yield {"premise": premise.strip(), "hypothesis": hypothesis.strip(), "label": label}


@registry.register
class StanfordNli(Snli):
    """SNLI as in T2T: both sentences in `inputs`, joined by `$`, with 32,768 subwords."""

    splits = {"train": 100, "dev": 1}
    features = {"inputs": Text(t2t_subwords(2**15), separator="$"), "targets": T2T_LABEL}

    def generator(self, split: str, context: Context) -> Examples:
        name = MEMBER.format(split)
        lines = map(str.strip, t2t_lines(context.files["pairs"], name))
        for premise, hypothesis, label in parse_rows(lines, name, context):
            yield {"inputs": [premise, hypothesis], "targets": label}


@registry.register
class StanfordNliCharacters(StanfordNli):
    """SNLI as in T2T: both sentences in `inputs`, joined by `$`, as bytes."""

    features = {"inputs": Text(Bytes(), separator="$"), "targets": T2T_LABEL}


def parse_rows(lines: Iterator[str], name: str, context: Context) -> Iterator[tuple[str, str, str]]:
    """Yield (premise, hypothesis, label). The files have no quoting, so a CSV reader would merge rows at quotes."""
    if next(lines, "").split("\t")[5:7] != ["sentence1", "sentence2"]:
        raise DataError(f"{name} does not begin with SNLI's header, whose 6th and 7th columns are the sentences.")
    for number, line in enumerate(lines, 2):
        cells = line.split("\t")
        if cells[0] == "-":
            context.skip("annotators disagreed")
        elif len(cells) >= 7:
            yield cells[5], cells[6], cells[0]
        elif line.strip():
            raise DataError(f"{name}, line {number}, has {len(cells)} of SNLI's 14 columns. Replace the file.")
