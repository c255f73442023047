"""Progress bars on standard error, shown only on a terminal."""

import atexit
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shardwright.registry._util.units import format_size

_lock = threading.Lock()
_display: Any = None  # One display holds the bars of all threads.
enabled = True  # Workers turn this off: they share the terminal with the process that reports for them.


@contextmanager
def progress(title: str, total: int | None = None, unit: str = "") -> Iterator[Callable[[int], None]]:
    """Show a progress bar while the block runs, and yield the function that advances it. The unit "bytes" is scaled."""
    if not (enabled and sys.stderr and sys.stderr.isatty()):
        yield lambda amount: None
        return
    done = 0
    spell: Callable[[int], str] = format_size if unit == "bytes" else "{:,}".format

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        text = spell(done) + (f" of {spell(total)}" if total else "") + ("" if unit == "bytes" else f" {unit}")
        display.update(bar, completed=done, amount=text)

    with _lock:
        display = _start()
        bar = display.add_task(title, total=total, amount="")
    try:
        yield advance
    finally:
        with _lock:
            display.remove_task(bar)
            if not display.tasks:
                display.stop()


def _start() -> Any:
    global _display
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    if _display is None or not _display.tasks:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[amount]}")
        _display = Progress(
            *columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        _display.start()
    return _display


@atexit.register
def _stop() -> None:
    """Give the terminal its cursor back, if a daemon thread still shows a bar."""
    if _display is not None and _display.tasks:
        _display.stop()
