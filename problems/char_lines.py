from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from shardwright import registry
from shardwright.problems.lm1b import HELD_OUT, TRAINING, Lm1b
from shardwright.registry import Batch, Characters, Context, Examples, Ids, Source, Tokens, UsageError
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.records.columns import Array, unpack


@registry.register
class CharLines(registry.Problem):
    """Lines of text, cut or padded to one length, for character-level language models. By default those of LM1B."""

    path: str | None = None  # Your own text: a file, a folder, a glob or an archive.
    dev_path: str | None = None  # Your own held-out text.
    encoding: str = "utf-8"
    seq_length: int = 32
    n_examples: int | None = None  # At most so many lines in each split.
    pad: bool = True  # With False a short line stays short.
    tokenize: bool = False  # Words in place of characters.
    vocab_size: int = 2048  # At most, with <pad>, <EOS> and <unk>.

    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        for name, least in (("seq_length", 1), ("n_examples", 1), ("vocab_size", 4)):
            if (value := getattr(self, name)) is not None and value < least:
                raise UsageError(f"The option {name!r} of {self.name} must be at least {least}, not {value}.")
        if self.path is None:
            if self.dev_path is not None:
                raise UsageError("dev_path is the held-out text for a `path` of your own. Set that too.")
            self.homepage, self.citation = Lm1b.homepage, Lm1b.citation

    @property
    def sources(self) -> dict[str, Source]:
        if self.path is None:
            return {"lm1b": Lm1b.sources["text"]}
        paths = {"train": self.path, "dev": self.dev_path}
        return {split: Source(path=path, splits=[split]) for split, path in paths.items() if path is not None}

    @property
    def splits(self) -> dict[str, int]:
        return {"train": 10, "dev": 1} if self.path is None or self.dev_path else {"train": 10}

    @property
    def vocab(self) -> Tokens | Characters:
        return Tokens(self.vocab_size) if self.tokenize else Characters(self.vocab_size)

    @property
    def features(self) -> dict[str, Ids]:
        return {"targets": Ids(self.vocab)}

    def parts(self, split: str, context: Context) -> list[list[str]]:
        if self.path:
            names = sorted(context.files[split].names("**"))
        else:
            names = sorted(context.files["lm1b"].names(TRAINING if split == "train" else HELD_OUT))
        return [names] if self.n_examples else [[name] for name in names]  # The first lines take one reader to count.

    def vocab_text(self, context: Context) -> Iterator[str]:
        return self._lines("train", list(chain(*self.parts("train", context))), context)

    def generator(self, split: str, context: Context) -> Examples:
        encoder, lines = context.encoder(self.vocab), self._lines(split, context.part, context)
        while texts := list(islice(lines, 1 + 2**20 // self.seq_length)):
            ids = encoder.encode_batch(pa.array(texts, pa.large_string()))
            yield Batch({"targets": _padded(*unpack(ids), self.seq_length) if self.pad else ids})

    def _lines(self, split: str, names: list[str], context: Context) -> Iterator[str]:
        def cut() -> Iterator[str]:
            files, length = context.files[split if self.path else "lm1b"], self.seq_length
            for line in chain.from_iterable(files.lines(name, self.encoding) for name in names):
                if not line or line.isspace():
                    context.skip("blank line")
                else:
                    yield " ".join(line.split(None, length)[:length]) if self.tokenize else line[:length]

        return islice(cut(), self.n_examples)


def as_matrix(data: registry.Dataset, split: str = "train") -> Array:
    """A built split as int32, a row for each line. A line that was left short is filled with 0 here."""
    if "seq_length" not in data.manifest.options:
        raise UsageError(f"{data.name} is not a build of char_lines.")
    examples = data.examples(split)
    matrix = np.zeros((data.splits[split], data.manifest.options["seq_length"]), np.int32)
    for row, example in zip(matrix, examples, strict=True):
        row[: len(example["targets"])] = example["targets"]
    return matrix


def _padded(ids: pa.Array, offsets: Array, length: int) -> Array:
    is_id = np.arange(length) < np.diff(offsets)[:, None]
    matrix = np.zeros(is_id.shape, np.int32)
    matrix[is_id] = ids.to_numpy()
    return matrix
