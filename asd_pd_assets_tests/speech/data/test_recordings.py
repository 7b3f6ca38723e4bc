import polars as pl

from asd_pd_assets.speech.data.recordings import inspect_files
from asd_pd_assets_tests.factories.corpora import write_noise


def run_tasks(tasks):
    return [task.function(**task.arguments) for task in tasks]


def test_inspect_files_resolves_relative_paths_and_returns_no_absolute_path(tmp_path):
    (tmp_path / "lake").mkdir()
    write_noise(tmp_path / "data/valid.wav")
    write_noise(tmp_path / "data/short.wav", seconds=0.01)
    names = ["valid", "short", "missing"]
    files = pl.DataFrame({"item": names, "path": [f"../data/{name}.wav" for name in names]})
    files = files.with_columns(reason=pl.lit(None, pl.String))
    recordings, rejects = inspect_files(files, tmp_path / "lake", 600, run_tasks)
    assert recordings["path"].to_list() == ["../data/valid.wav"]
    assert rejects.rows() == [
        ("short", "../data/short.wav", "too short: a recording lasts at least 0.1 s, not 0.010 s"),
        ("missing", "../data/missing.wav", "missing: no such file"),
    ]
