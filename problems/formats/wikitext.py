"""Converting wiki markup to the plain text that a reader sees."""

import re
from collections.abc import Mapping
from typing import Any

from shardwright.registry.plugin_api import require

_MEDIA, _FILE, _CATEGORY = -2, 6, 14
_HIDDEN_TAGS = frozenset(
    {"ref", "references", "table", "gallery", "imagemap", "timeline", "score", "graph", "mapframe", "templatedata"}
    | {"includeonly", "inputbox", "categorytree", "hiero"}
)
_VERBATIM_TAGS = frozenset({"math", "chem", "nowiki", "pre", "source", "syntaxhighlight"})


class Cleaner:
    """Removes templates, tables, references, images, categories and comments. Links and headings keep their text."""

    def __init__(self, namespaces: Mapping[int, str]) -> None:
        self._library = require("mwparserfromhell", "wikipedia")
        local = [re.escape(namespaces[key]) for key in (_MEDIA, _FILE, _CATEGORY) if key in namespaces]
        prefixes = "|".join(["media", "file", "image", "category", *local])
        # A dump does not list a namespace's aliases, such as the German Bild, so images are also matched by suffix.
        self._is_hidden_link = re.compile(rf"(?i)({prefixes})\s*:|[^:]+:.*\.(jpe?g|png|gif|svg|tiff?|og[gv])$").match

    def clean(self, markup: str) -> str | None:
        """Return the plain text of a page's markup, or None if the parser fails on it."""
        try:
            # Bold and italic marks are often unbalanced, which would make the parser give up on whatever holds them.
            text = self._text(self._library.parse(markup, skip_style_tags=True))
        except (self._library.parser.ParserError, RecursionError):
            return None
        lines = (" ".join(line.split()) for line in text.split("\n"))
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

    def _text(self, code: Any) -> str:
        return "" if code is None else "".join(map(self._node, code.nodes))

    def _node(self, node: Any) -> str:
        match type(node).__name__:
            case "Text":
                return re.sub(r"'''''|'''|''|__[A-Z]+__", "", node.value)
            case "HTMLEntity":
                character: str = node.normalize()
                return "\ufffd" if "\ud800" <= character <= "\udfff" else character
            case "Heading":
                return self._text(node.title)
            case "Wikilink" if not self._is_hidden_link(str(node.title).strip()):
                return self._text(node.text) or self._text(node.title).removeprefix(":")
            case "ExternalLink":
                return self._text(node.title if node.brackets else node.url)
            case "Tag" if str(node.tag).lower() in _VERBATIM_TAGS:
                return str(node.contents or "")
            case "Tag" if (tag := str(node.tag).lower()) not in _HIDDEN_TAGS:
                return {"br": "\n", "dd": " "}.get(tag, "") + self._text(node.contents)
        return ""
