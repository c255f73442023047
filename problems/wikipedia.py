import json
import re
from collections.abc import Iterator

from shardwright import registry
from shardwright.problems.formats import mediawiki
from shardwright.problems.formats.wikitext import Cleaner
from shardwright.registry import Context, DataError, Examples, Source, Subwords, Text, UsageError
from shardwright.registry.plugin_api import join_truncated

HOST = "https://dumps.wikimedia.org"


@registry.register
class Wikipedia(registry.Problem):
    """Wikipedia's articles in any language, with their titles and their text without markup."""

    language: str = "en"
    date: str = "latest"  # Or a dump's date, such as 20250601. Wikimedia keeps dumps for a few months.
    path: str | None = None  # A dump that you have, or a glob of its parts, instead of a download.
    clean: bool = True  # False keeps the wiki markup, and needs no extra.

    homepage = HOST
    citation = "Wikimedia Foundation. Wikimedia Downloads."
    license = "CC BY-SA"
    splits = {"train": 100}
    features = {"title": Text(), "text": Text(Subwords(2**15, max_samples=100_000))}

    @property
    def sources(self) -> dict[str, Source]:
        """The user's dump, the latest dump, or the status file of a dated one."""
        if self.path is not None:
            return {"dump": Source(path=self.path)}
        if not re.fullmatch(r"[a-z]+([-_][a-z]+)*", self.language):
            raise UsageError(f"The language must be a wiki code such as en, de or simple, not {self.language!r}.")
        if not re.fullmatch(r"latest|[0-9]{8}", self.date):
            raise UsageError(f"The date must be `latest` or eight digits such as 20250601, not {self.date!r}.")
        wiki = self.language.replace("-", "_") + "wiki"
        folder, stem = f"{HOST}/{wiki}/{self.date}", f"{wiki}-{self.date}"
        if self.date == "latest":
            return {"dump": Source(f"{folder}/{stem}-pages-articles-multistream.xml.bz2")}
        return {"status": Source(f"{folder}/dumpstatus.json", filename=f"{stem}-dumpstatus.json")}

    def linked_sources(self, context: Context) -> dict[str, Source]:
        """Return the files and hashes that a dated dump's status file lists."""
        if "status" not in self.sources:
            return {}
        status = context.files["status"]
        try:
            job = json.loads(status.read())["jobs"]["articlesmultistreamdump"]
            listed = job["files"] if job["status"] == "done" else {}
            names = sort_naturally([name for name in listed if is_dump(name)])
            parts = [name for name in names if ".xml-p" in name]
            return {
                name: Source(HOST + listed[name]["url"], sha1=listed[name].get("sha1"), size=listed[name].get("size"))
                for name in parts or [names[0]]  # A small wiki is not split into parts.
            }
        except (ValueError, LookupError, TypeError):
            raise DataError(
                f"{status.path} lists no finished dump of the articles. Choose an earlier date, or delete that file "
                "and try again later."
            ) from None

    def parts(self, split: str, context: Context) -> Iterator[tuple[str, int, int, int]]:
        for source, number in self._dumps(context):
            location = context.files[source].paths[number]
            mediawiki.read_namespaces(location)  # Rejects a file that is not a dump before any work starts.
            yield from ((source, number, start, end) for start, end in mediawiki.split_spans(location))

    def generator(self, split: str, context: Context) -> Examples:
        source, number, start, end = context.part
        location = context.files[source].paths[number]
        clean = Cleaner(mediawiki.read_namespaces(location)).clean if self.clean else str.strip
        for page in mediawiki.read_pages(location, start, end):
            if page.namespace != 0:
                context.skip("not an article")
            elif page.is_redirect:
                context.skip("redirect")
            elif text := clean(page.text):
                yield {"title": page.title, "text": text}
            else:
                context.skip("markup that cannot be parsed" if text is None else "no text")

    def _dumps(self, context: Context) -> list[tuple[str, int]]:
        """Return each file of the dump as a source's name and an index into its paths."""
        if "dump" not in self.sources:
            return [(name, 0) for name in self.linked_sources(context)]
        if len(context.files["dump"].paths) == 1:
            return [("dump", 0)]
        found = context.files["dump"].names()
        names = sort_naturally(list(filter(is_dump, found)))
        if not names:
            raise DataError(f"{self.path} has no .xml or .xml.bz2 file, only {join_truncated(found)}.")
        check_one_edition(names)
        return [("dump", found.index(name)) for name in names]


def is_dump(name: str) -> bool:
    """Return whether a file name is that of an XML dump."""
    return re.search(r"\.xml(-p\d+p\d+)?(\.(bz2|gz|xz|zst))?$", name) is not None and "-rss.xml" not in name


def sort_naturally(names: list[str]) -> list[str]:
    """Sort names so that part 10 comes after part 9."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name))


def check_one_edition(names: list[str]) -> None:
    """Raise if the files mix editions of a dump (whole or split, single or multistream), which repeat each article."""
    seen: dict[str, tuple[str, str]] = {}
    for name in names:
        run, _, rest = name.partition("-pages-articles")
        edition = re.sub(r"\d+", "N", rest)
        if (other := seen.setdefault(run, (edition, name)))[0] != edition:
            raise UsageError(f"{other[1]} and {name} hold the same articles. Give a path that matches only one.")
