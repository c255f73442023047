"""Text that is shown with some stretches marked, such as the turns of a conversation that are trained on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

OPEN, CLOSE = "⟦", "⟧"
_SHORTEST_STRETCH = 80


class MarkedText(str):
    """A string with brackets around its marked stretches. `stretches` has each one, with whether it is marked."""

    stretches: list[tuple[str, bool]]

    def __new__(cls, stretches: Iterable[tuple[str, bool]]) -> MarkedText:
        """Join the stretches."""
        stretches = list(stretches)
        joined = super().__new__(cls, "".join(OPEN + text + CLOSE if marked else text for text, marked in stretches))
        joined.stretches = stretches
        return joined

    def __reduce__(self) -> tuple[Any, ...]:
        return MarkedText, (self.stretches,)

    def abridge(self, limit: int) -> MarkedText:
        """Shorten this to about `limit` characters. Each stretch loses its middle, so that its edges still show."""
        if len(self) <= limit:
            return self
        kept = self.stretches[: max(2, limit // _SHORTEST_STRETCH)]
        half = limit // len(kept) // 2
        short = [(f"{text[:half]} … {text[-half:]}" if len(text) > 2 * half + 3 else text, m) for text, m in kept]
        return MarkedText(short + [(" …", False)] * (len(kept) < len(self.stretches)))
