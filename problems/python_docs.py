import sysconfig
from pathlib import Path

from shardwright import registry
from shardwright.registry import Context, Examples, Source, Subwords, Text


@registry.register
class PythonDocs(registry.Problem):
    """Paragraphs of the language reference that ships with Python, with their topics. Needs no download."""

    homepage = "https://docs.python.org/3/reference/"
    license = "PSF-2.0"
    splits = {"train": 2, "dev": 1}
    holdout = {"dev": 0.1}
    features = {"text": Text(Subwords(2**10)), "topic": Text()}

    @property
    def sources(self) -> dict[str, Source]:
        """The file of topics, declared so that another version of Python makes the build stale."""
        return {"topics": Source(path=Path(sysconfig.get_path("stdlib"), "pydoc_data", "topics.py"))}

    def generator(self, split: str, context: Context) -> Examples:
        from pydoc_data.topics import topics

        seen = set()
        for topic, page in sorted(topics.items()):
            for paragraph in (" ".join(block.split()) for block in page.split("\n\n")):
                if len(paragraph) < 80:
                    context.skip("heading or fragment")
                elif paragraph in seen:
                    context.skip("repeated under another topic")
                else:
                    seen.add(paragraph)
                    yield {"text": paragraph, "topic": topic}
