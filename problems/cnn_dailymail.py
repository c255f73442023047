import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice

from shardwright import registry
from shardwright.problems.formats.t2t_text import t2t_lines, t2t_subwords
from shardwright.registry import Context, Examples, Source, Subwords, Text
from shardwright.registry.sources import Files

DRIVE = "https://drive.google.com/uc?export=download&id="
MIRROR = "https://huggingface.co/datasets/cnn_dailymail/resolve/11343c3752184397d56efc19a8a7cceb68089318/data"
LISTS = "https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists"
URLS_PER_PART = 10_000
SENTENCE_ENDS = tuple(".!?'\")`’”")


@registry.register
class CnnDailymail(registry.Problem):
    """News articles from CNN and the Daily Mail, each with its highlights as an abstract, one to a line."""

    homepage = "https://github.com/abisee/cnn-dailymail"
    citation = (
        "Hermann et al. (2015). Teaching Machines to Read and Comprehend. "
        "See, Liu and Manning (2017). Get To The Point: Summarization with Pointer-Generator Networks."
    )
    license = "The publishers keep the copyright"
    sources = {
        "cnn": Source(
            DRIVE + "0BwmD_VLjROrfTHk4NFg2SndKcjQ",
            mirrors=[f"{MIRROR}/cnn_stories.tgz"],
            filename="cnn_stories.tgz",
            sha256="e8fbc0027e54e0a916abd9c969eb35f708ed1467d7ef4e3b17a56739d65cb200",
            size=158577824,
        ),
        "dailymail": Source(
            DRIVE + "0BwmD_VLjROrfM1BxdkxVaTY2bWs",
            mirrors=[f"{MIRROR}/dailymail_stories.tgz"],
            filename="dailymail_stories.tgz",
            sha256="ad69010002210b7c406718248ee66e65868b9f6820f163aa966369878d14147e",
            size=375893739,
        ),
        **{
            split: Source(f"{LISTS}/all_{name}.txt", sha256=sha256, size=size, splits=[split])
            for split, name, sha256, size in [
                ("train", "train", "a5cee49f3a6c862c26ce29308236d2a99625ab6c86a43be22d5206b2790d8029", 46424688),
                ("dev", "val", "81887e982b045083409c6ee838aede8ff4b97291605bcfb21bffc456a16991db", 2433674),
                ("test", "test", "c4f5efb5ec2126430a5c156efbd13d0e9c4cb490169e552c38b4a51981a009bd", 2109547),
            ]
        },
    }
    splits = {"train": 100, "dev": 10, "test": 10}
    features = {"article": Text(Subwords(2**15)), "abstract": Text(Subwords(2**15))}

    def parts(self, split: str, context: Context) -> range:
        return range(0, sum(1 for _ in read_urls(split, context)), URLS_PER_PART)

    def generator(self, split: str, context: Context) -> Examples:
        for paragraphs, highlights in self.stories(urls_in_part(split, context), context):
            yield {"article": " ".join(paragraphs), "abstract": "\n".join(highlights)}

    def stories(self, wanted: Iterable[str], context: Context) -> Iterator[tuple[list[str], list[str]]]:
        """Yield the paragraphs and highlights of each URL's story, whose file is named by a hash of the URL."""
        stored = {publisher: set(context.files[publisher].names()) for publisher in ("cnn", "dailymail")}
        for url in wanted:
            key = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
            for publisher, names in stored.items():
                if (name := f"{publisher}/stories/{key}.story") in names:
                    paragraphs, highlights = parse_story(self.lines(context.files[publisher], name))
                    if paragraphs and highlights:
                        yield paragraphs, highlights
                    else:
                        context.skip("no article" if highlights else "no highlights")
                    break
            else:
                context.skip("story not in the archives")

    def lines(self, files: Files, name: str) -> Iterator[str]:
        """Yield the stripped lines of a story."""
        return map(str.strip, files.lines(name))


@registry.register
class SummarizeCnnDailymail32k(CnnDailymail):
    """CNN and Daily Mail articles and their highlights as in T2T, with 32,768 subwords."""

    features = {"inputs": Text(t2t_subwords(2**15)), "targets": Text(t2t_subwords(2**15))}

    def generator(self, split: str, context: Context) -> Examples:
        for paragraphs, highlights in self.stories(urls_in_part(split, context), context):
            # T2T splits at the first marker, even if the article itself contains one.
            inputs, _, targets = " ".join([*paragraphs, "<summary>", *highlights]).partition(" <summary> ")
            yield {"inputs": inputs, "targets": targets}

    def vocab_text(self, context: Context) -> Iterator[str]:
        for paragraphs, highlights in self.stories(read_urls("train", context), context):
            yield " ".join(paragraphs + highlights)

    def lines(self, files: Files, name: str) -> Iterator[str]:
        return (line.strip(" \t\n\v\f") for line in t2t_lines(files, name))  # Keeps no-break spaces.


def read_urls(split: str, context: Context) -> Iterator[str]:
    """Yield the URLs of a split."""
    return filter(None, map(str.strip, context.files[split].lines()))


def urls_in_part(split: str, context: Context) -> Iterator[str]:
    """Yield the URLs of the current part."""
    return islice(read_urls(split, context), context.part, context.part + URLS_PER_PART)


def parse_story(lines: Iterable[str]) -> tuple[list[str], list[str]]:
    """Split a story into paragraphs and highlights, ending each line with punctuation so that they can be joined."""
    paragraphs: list[str] = []
    highlights: list[str] = []
    section = paragraphs
    for line in filter(None, lines):
        if line.startswith("@highlight"):
            section = highlights
        else:
            section.append(line if line.endswith(SENTENCE_ENDS) or "@highlight" in line else line + ".")
    return paragraphs, highlights
