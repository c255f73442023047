"""Timing whole processes, with the peak memory of each process tree."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

Command = Sequence[str | Path]
SCRIPTS = Path(__file__).with_name("scripts")


class Unavailable(Exception):
    """A job lacks its data or its peer, and is left out."""


class Measure(NamedTuple):
    seconds: float
    peak: int  # The resident bytes of all its processes together.

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak / 2**20:,.0f} MB"


@dataclass
class Bench:
    scratch: Path  # A job's own folder, for the inputs that it makes.
    shared: Path | None
    t2t_env: Path | None
    repeat: int
    datatrove_env: Path | None = None

    @property
    def out(self) -> Path:
        """For what a timed command writes. It is emptied before each run, so nothing is cached."""
        return self.scratch / "out"

    def data(self, name: str) -> Path:
        """A folder of real files."""
        if self.shared is None:
            raise Unavailable("it needs the real files: set SHARDWRIGHT_TEST_DATA")
        return self.shared / "data" / name

    def shardwright(self, *arguments: str | Path) -> Command:
        return [Path(sys.executable).with_name("shardwright"), *arguments]

    def script(self, name: str, *arguments: str | Path) -> Command:
        return [sys.executable, SCRIPTS / name, *arguments]

    def t2t_datagen(self, *arguments: str | Path) -> Command:
        if self.t2t_env is None:
            raise Unavailable("it needs tensor2tensor: give --t2t")
        return [self.t2t_env / "bin" / "t2t-datagen", *arguments]

    def time(
        self, command: Command, *, once: bool = False, self_timed: bool = False, given: Path | None = None
    ) -> Measure:
        """The median run of a command. `once` is for slow peers.

        A `self_timed` command prints its seconds as its last line, to leave out its imports. The files of the folder
        `given` are copied to `out/tmp` before each run.
        """
        runs = []
        for _ in range(1 if once else self.repeat):
            shutil.rmtree(self.out, ignore_errors=True)
            shutil.copytree(given, self.out / "tmp") if given else self.out.mkdir()
            measure, output = _run(command, self.out)
            runs.append(measure._replace(seconds=float(output.split()[-1])) if self_timed else measure)
        return sorted(runs)[len(runs) // 2]

    def report(self, job: str, ours: Measure, peer: str = "", theirs: Measure | None = None) -> None:
        """Print a row of the table."""
        beside = f"{peer}: {theirs} | {theirs.seconds / ours.seconds:.1f}×" if theirs else f"{peer} | "
        print(f"| {job} | {ours} | {beside} |", flush=True)


def _run(command: Command, folder: Path) -> tuple[Measure, str]:
    folders = {"SHARDWRIGHT_DATA_DIR": str(folder / "data"), "SHARDWRIGHT_TMP_DIR": str(folder / "tmp")}
    environment = os.environ | folders | {"SHARDWRIGHT_OFFLINE": "1", "SHARDWRIGHT_TRUST_LOCAL": "1"}
    samples, ended = [0], threading.Event()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        root = psutil.Process(process.pid)

        def watch() -> None:
            while not ended.wait(0.1):
                with suppress(psutil.Error):
                    samples.append(sum(one.memory_info().rss for one in [root, *root.children(recursive=True)]))

        threading.Thread(target=watch, daemon=True).start()
        code = process.wait()
        seconds = time.perf_counter() - start
        ended.set()
        output.seek(0)
        errors.seek(0)
        if code:
            raise RuntimeError(f"{command} failed:\n{errors.read().decode(errors='replace')[-3000:]}")
        return Measure(seconds, max(samples)), output.read().decode(errors="replace")
