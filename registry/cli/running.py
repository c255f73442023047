"""Runs a command, with logging, exit codes, and no traceback for user errors."""

from __future__ import annotations

import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import click

from shardwright.registry.cli.output import escape_controls
from shardwright.registry.errors import Error, UsageError

FAILED, USAGE_ERROR, INTERRUPTED = 1, 2, 130


def run_command(make_command: Callable[[], click.Command], arguments: Sequence[str] | None, name: str) -> NoReturn:
    """Run a click command as the program `name`, with Shardwright's logging, error messages and exit codes."""
    log = logging.getLogger("shardwright")
    log.handlers, log.propagate = [_ConsoleHandler()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        command = make_command()
        gc.freeze()  # Collecting the imports' objects at exit would take a tenth of a short command's time.
        # A closed pipe, as with `| head`, is not a failure. It must be caught before click's `main` treats it as one.
        vars(command)["invoke"] = _ignore_broken_pipe(command.invoke)
        code = command.main(arguments, name, standalone_mode=False)
        _ignore_broken_pipe(sys.stdout.flush)()
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
        code = INTERRUPTED
    except (Error, OSError) as error:
        print(f"Error: {escape_controls(str(error))}", file=sys.stderr)
        code = USAGE_ERROR if isinstance(error, UsageError) else FAILED
    sys.exit(code if isinstance(code, int) else 0)


def _ignore_broken_pipe(function: Callable[..., object]) -> Callable[..., object]:
    def call(*arguments: object) -> object:
        try:
            return function(*arguments)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes again at exit.
            return None

    return call


class _ConsoleHandler(logging.Handler):
    """Prints each distinct message once. It looks up sys.stderr every time, because progress bars replace it."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + escape_controls(record.getMessage())
        if text not in self._seen:
            self._seen.add(text)
            print(text, file=sys.stderr)
