import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from shardwright import registry
from shardwright.problems.formats.t2t_text import t2t_subwords
from shardwright.problems.wikipedia import Wikipedia
from shardwright.registry import Batch, Context, Examples, Ids, Source
from shardwright.registry.plugin_api import np, pa

ByteRange = tuple[int, int]  # A range of the XML's bytes.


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
    dev_fraction = 5000  # One in this many pieces goes to dev.
    max_dev_chars = 10**7
    max_chars_for_vocab = 41_800_829

    def parts(self, split: str, context: Context) -> list[list[ByteRange]]:
        pieces, shards = self._pieces(split, context), self.splits[split]
        return [pieces[shard::shards] for shard in range(shards)]

    def vocab_text(self, context: Context) -> Iterator[str]:
        return read_texts(xml_file(context), self._pieces("train", context), self.max_chars_for_vocab)

    def generator(self, split: str, context: Context) -> Examples:
        encoder, length = context.encoder(self.vocab), self.sequence_length
        remaining = np.zeros(0, np.int32)
        for text in read_texts(xml_file(context), context.part, self.max_dev_chars if split == "dev" else None):
            ids = np.concatenate(
                [remaining, encoder.encode_batch(pa.array([text], pa.large_string())).flatten().to_numpy()]
            )
            whole, remaining = np.split(ids, [len(ids) - len(ids) % length])
            yield Batch({"targets": whole.reshape(-1, length)})
        if len(remaining):
            yield {"targets": np.pad(remaining, (0, length - len(remaining)))}

    def _pieces(self, split: str, context: Context) -> list[ByteRange]:
        pieces = enumerate(cut_at_lines(xml_file(context), self.piece_size))
        return [piece for number, piece in pieces if (number % self.dev_fraction == 0) == (split == "dev")]


def xml_file(context: Context) -> Path:
    """Return the path of the decompressed dump. Each shard reads pieces from all over it, so it must be seekable."""
    return next(context.files["dump"].unpacked().iterdir())


def cut_at_lines(path: Path, max_size: int) -> Iterator[ByteRange]:
    """Yield ranges of whole lines, each of at most `max_size` bytes. A longer line is split."""
    with path.open("rb") as file:
        start, size = 0, file.seek(0, io.SEEK_END)
        while size - start > max_size:
            end = start + max_size
            for window in (min(2**16, max_size), max_size):  # The small window nearly always has a line break.
                file.seek(end - window)
                if after := file.read(window).rfind(b"\n") + 1:
                    end += after - window
                    break
            yield start, end
            start = end
    if start < size:
        yield start, size


def read_texts(path: Path, pieces: Iterable[ByteRange], max_characters: int | None) -> Iterator[str]:
    """Yield the text of each piece, up to `max_characters` in total."""
    remaining = max_characters
    with path.open("rb") as file:
        for start, end in pieces:
            file.seek(start)
            text = file.read(end - start).decode(errors="ignore")[:remaining]
            yield text
            if remaining is not None:
                remaining -= len(text)
                if remaining == 0:
                    return
