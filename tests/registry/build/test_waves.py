from pathlib import Path

import pytest

from shardwright import registry
from support.builds import Processes, column


class OnePerFile(registry.Problem):
    """Each example holds the number of times that its process has fetched the source."""

    sources = {"files": registry.Source(path="files")}
    features = {"n": registry.Tensor("int64"), "fetches": registry.Tensor("int64")}
    shuffle = False

    def parts(self, split, context):
        return context.files["files"].names()

    def generator(self, split, context):
        import builtins

        files, seen = context.files["files"], vars(builtins).setdefault("_fetched", [])
        seen += [] if any(files is one for one in seen) else [files]
        yield {"n": int(files.read(context.part)), "fetches": len(seen)}


class CountingWaves(Processes):
    def __init__(self):
        super().__init__(2)
        self.waves = []

    def map(self, function, tasks):
        self.waves.append(len(tasks))
        return super().map(function, tasks)


@pytest.mark.full
def test_max_cases_over_many_files_takes_few_waves_and_one_listing_in_each_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("files").mkdir()
    for n in range(200):
        Path(f"files/{n:03}").write_text(str(n))
    data = OnePerFile().generate_data(max_cases=62, runner=(runner := CountingWaves()))
    assert column(data) == list(range(62))
    assert set(column(data, feature="fetches")) == {1}
    assert runner.waves[:6] == [2, 2, 4, 8, 16, 30]
