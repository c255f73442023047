"""`shardwright new-plugin`."""

from __future__ import annotations

import keyword
import re
import shutil
from pathlib import Path

import click

from shardwright.registry import catalog
from shardwright.registry.errors import UsageError, short_repr

_TEMPLATES = Path(__file__).with_name("plugin_template")
_FILES = {
    "pyproject.toml": "pyproject.toml.jinja",
    "README.md": "README.md.jinja",
    "src/{package}/__init__.py": "problem.py.jinja",
    "src/{package}/sample.tsv": "sample.tsv.jinja",
    "tests/test_{identifier}.py": "test.py.jinja",
}


@click.command("new-plugin")
@click.argument("name")
def new_plugin(name: str) -> None:
    """Create a plugin package.

    The package is written to the folder NAME. It registers the problem NAME and includes a test.
    """
    if len(name) > 60 or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise UsageError(
            f"{short_repr(name)} is not a valid plugin name. Use up to 60 ASCII letters, digits and single "
            "underscores, starting with a letter, as in support_chats. The package is written to the current folder."
        )
    folder = Path(name)
    if folder.is_symlink() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
        raise UsageError(f"{folder.absolute()} already exists. Move it, or choose another name.")
    if taken := catalog.claims().get(name):
        raise UsageError(f"The name {name!r} is taken by {taken[0]}. Choose another.")
    _write(folder, _render(name))
    print(f"Wrote {folder.absolute()}. Next:\n")
    print(f'  pip install --editable "./{name}[test]"\n  pytest {name}\n  shardwright build {name}')


def _render(name: str) -> dict[str, str]:
    import jinja2

    words = re.split("[_-]", name)
    identifier = "_".join(words).lower()
    cls = "".join(word[0].upper() + word[1:] for word in words)
    values = {
        "name": name,
        "identifier": identifier,
        "package": f"shardwright_{identifier}",  # Prefixed, so that a plugin called json shadows nothing.
        "distribution": f"shardwright-{identifier.replace('_', '-')}",
        "cls": f"{cls}Problem" if keyword.iskeyword(cls) or cls in ("Path", "SAMPLE") else cls,
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), undefined=jinja2.StrictUndefined, keep_trailing_newline=True
    )
    return {file.format(**values): templates.get_template(source).render(values) for file, source in _FILES.items()}


def _write(folder: Path, files: dict[str, str]) -> None:
    """Write all files or none, since a partial package would block the next attempt."""
    is_new = not folder.exists()
    try:
        for file, text in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(text.encode())
    except BaseException:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        raise
