"""What every command shares: logging, exit codes, and no traceback for a user's mistake."""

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

FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130


def run_command(make_command: Callable[[], click.Command], arguments: Sequence[str] | None, name: str) -> NoReturn:
    """Run a click command as the program `name`, with Shardwright's logging, error messages and exit codes."""
    log = logging.getLogger("shardwright")
    log.handlers, log.propagate = [_Console()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        command = make_command()
        gc.freeze()  # What the imports made lives to the end. Sweeping it then would take a tenth of a short command.
        # Inside click's `main`, which would take a closed pipe for a failure. With `| head`, it is none.
        vars(command)["invoke"] = _until_pipe_closes(command.invoke)
        code = command.main(arguments, name, standalone_mode=False)
        _until_pipe_closes(sys.stdout.flush)()
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
        code = INTERRUPTED
    except (Error, OSError) as error:
        print(f"Error: {escape_controls(str(error))}", file=sys.stderr)
        code = WRONG_CALL if isinstance(error, UsageError) else FAILED
    sys.exit(code if isinstance(code, int) else 0)


run = run_command


def _until_pipe_closes(function: Callable[..., object]) -> Callable[..., object]:
    def call(*arguments: object) -> object:
        try:
            return function(*arguments)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more at its exit.
            return None

    return call


class _Console(logging.Handler):
    """Says each thing once, on whatever standard error is now: a progress bar replaces it while it shows."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + escape_controls(record.getMessage())
        if text not in self._said:
            self._said.add(text)
            print(text, file=sys.stderr)
