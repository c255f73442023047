"""A corpus that is edited at random, and a problem that notes in read.txt which of its files it reads."""

import json
import random
from pathlib import Path

from shardwright import registry


@registry.register
class Growing(registry.Problem):
    sources = {"docs": registry.Source(path="docs")}
    features = {"text": registry.Text(registry.Bytes())}

    def parts(self, split, context):
        return context.files["docs"].names("*.jsonl")

    def generator(self, split, context):
        with open("read.txt", "a") as read:
            read.write(f"{context.part}\n")
        for line in context.files["docs"].lines(context.part):
            if (text := json.loads(line)["text"]).startswith("w0"):
                context.skip("begins with w0")
            else:
                yield {"text": f"{text} {random.randrange(2)}"}


def take_read():
    """The files that were read since the last call."""
    Path("read.txt").touch()
    names = sorted(Path("read.txt").read_text().split())
    Path("read.txt").unlink()
    return names


def write_doc(name, rng=None, rows=20):
    """Texts come from a small set, so that files share some."""
    rng = rng or random.Random(name)
    texts = (" ".join(f"w{rng.randrange(5)}" for _ in range(rng.randint(2, 4))) for _ in range(rows))
    lines = [json.dumps({"text": text, "n": rng.randrange(10**6)}) + "\n" for text in texts]
    Path("docs").mkdir(exist_ok=True)
    Path("docs", name).write_text("".join(lines))


def edit_docs(rng):
    """Add, change, empty, copy, rename or remove some files, and return the names that have new content."""
    before = {path.name: path.read_bytes() for path in Path("docs").glob("*.jsonl")}
    for _ in range(rng.randint(1, 2)):
        old, new = (
            rng.choice(sorted(Path("docs").glob("[!m]*"))),
            Path("docs", f"{rng.choice('az')}{rng.random()}.jsonl"),
        )
        match rng.choice(["add", "change", "empty", "copy", "rename", "remove"]):
            case "change":
                write_doc(old.name, rng)
            case "empty":
                old.write_text("")
            case "copy":
                new.write_bytes(old.read_bytes())
            case "rename":
                old.rename(new)
            case "remove" if len(list(Path("docs").glob("[!m]*"))) > 1:
                old.unlink()
            case _:
                write_doc(new.name, rng)
    return sorted(path.name for path in Path("docs").glob("*.jsonl") if path.read_bytes() != before.get(path.name))


def start_docs():
    """Edits leave m.jsonl alone."""
    for name in ("b.jsonl", "m.jsonl", "y.jsonl"):
        write_doc(name)
