import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from shardwright import registry
from shardwright.problems.formats.t2t_text import t2t_subwords
from shardwright.problems.wikipedia import Wikipedia
from shardwright.registry import Batch, Context, Examples, Ids, Source
from shardwright.registry._util.lazy import np, pa

Piece = tuple[int, int]  # A range of the XML's bytes.


@registry.register
class LanguagemodelWikiXmlV8kL1k(registry.Problem):
    """The raw XML of English Wikipedia as in T2T: 8,192 subwords, in rows of 1,024 with no regard for pages."""

    homepage, citation, license = Wikipedia.homepage, Wikipedia.citation, Wikipedia.license
    sources = {"dump": Source("https://archive.org/download/enwiki-20171201/enwiki-20171201-pages-articles.xml.bz2")}
    splits = {"train": 100, "dev": 1}
    dealing = "by_part"
    vocab = t2t_subwords(2**13)
    features = {"targets": Ids(vocab)}

    sequence_length = 1024
    piece_size = 2**22
    dev_fraction = 5000  # One piece in so many is for dev.
    max_dev_chars = 10**7
    max_chars_for_vocab = 41_800_829

    def parts(self, split: str, context: Context) -> list[list[Piece]]:
        pieces, shards = self._pieces(split, context), self.splits[split]
        return [pieces[shard::shards] for shard in range(shards)]

    def vocab_text(self, context: Context) -> Iterator[str]:
        return texts(xml_file(context), self._pieces("train", context), self.max_chars_for_vocab)

    def generator(self, split: str, context: Context) -> Examples:
        encoder, length = context.encoder(self.vocab), self.sequence_length
        left = np.zeros(0, np.int32)
        for text in texts(xml_file(context), context.part, self.max_dev_chars if split == "dev" else None):
            ids = np.concatenate([left, encoder.encode_batch(pa.array([text], pa.large_string())).flatten().to_numpy()])
            whole, left = np.split(ids, [len(ids) - len(ids) % length])
            yield Batch({"targets": whole.reshape(-1, length)})
        if len(left):
            yield {"targets": np.pad(left, (0, length - len(left)))}

    def _pieces(self, split: str, context: Context) -> list[Piece]:
        pieces = enumerate(cut_at_lines(xml_file(context), self.piece_size))
        return [piece for number, piece in pieces if (number % self.dev_fraction == 0) == (split == "dev")]


def xml_file(context: Context) -> Path:
    """A shard takes pieces from all over the dump, so that is decompressed first."""
    return next(context.files["dump"].unpacked().iterdir())


def cut_at_lines(path: Path, most: int) -> Iterator[Piece]:
    """As many whole lines as fit into `most` bytes, again and again. A longer line is cut."""
    with path.open("rb") as file:
        start, size = 0, file.seek(0, io.SEEK_END)
        while size - start > most:
            end = start + most
            for window in (min(2**16, most), most):  # The first nearly always holds a line's end.
                file.seek(end - window)
                if after := file.read(window).rfind(b"\n") + 1:
                    end += after - window
                    break
            yield start, end
            start = end
    if start < size:
        yield start, size


def texts(path: Path, pieces: Iterable[Piece], most_characters: int | None) -> Iterator[str]:
    left = most_characters
    with path.open("rb") as file:
        for start, end in pieces:
            file.seek(start)
            text = file.read(end - start).decode(errors="ignore")[:left]
            yield text
            if left is not None:
                left -= len(text)
                if left == 0:
                    return
