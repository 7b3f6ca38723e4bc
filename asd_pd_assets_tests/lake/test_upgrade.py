"""A lake that a release wrote opens without loss in the current code."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import tomllib
from io import BytesIO

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from asd_pd_assets import refresh, set_setting
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets_tests.factories.checkpoints import save_encoder
from asd_pd_assets_tests.factories.lakes import create_records, run_cli_process, run_sql
from asd_pd_assets_tests.factories.tabpfn import save_tiny_tabpfn
from asd_pd_assets_tests.factories.voices import write_corpus
from asd_pd_assets_tests.manual import ROOT

pytestmark = pytest.mark.slow

# The commit that released each earlier lake format.
RELEASE_COMMITS = {1: "e76a968", 2: "9eb6c02", 3: "ee461b2"}
PLUGIN_SOURCE = """
from sklearn.naive_bayes import GaussianNB


class Bayes(GaussianNB):
    pass
"""
SETTINGS = {
    "screening.folds": "2",
    "screening.estimators.bayes": "lab_bayes.Bayes",
    "screening.grids": "{logistic = {C = [0.1, 1.0]}, random_forest = {n_estimators = [10]}, "
    "adaboost = {n_estimators = [10]}, xgboost = {n_estimators = [10]}, mlp = {alpha = [0.01]}, "
    "tabnet = {steps = [3]}, tab_transformer = {dropout = [0.1]}, ft_transformer = {dropout = [0.1]}}",
    "screening.parameters": "{tabnet = {epochs = 2}, tab_transformer = {epochs = 2}, "
    "ft_transformer = {epochs = 2}, mlp = {max_iter = 20}, tabpfn = {n_estimators = 1}}",
    "screening.dropout_passes": "2",
    "speech.models": '["acoustic"]',
    "speech.seeds": "[1]",
    "evaluation.bootstrap_samples": "200",
}
COMMANDS_PROGRAM = """
import json, sys
import asd_pd_assets
from asd_pd_assets.cli.main import app

assert asd_pd_assets.__file__.startswith(sys.argv[1])
for command in json.loads(sys.argv[2]):
    assert not app(command, standalone_mode=False)
"""
# Runs under both versions, so it uses documented names only.
SNAPSHOT_PROGRAM = """
import sys
from pathlib import Path
import polars as pl
from asd_pd_assets.defs.scoring import score_files
from asd_pd_assets.lake.store import Lake

lake, inputs, output = map(Path, sys.argv[1:4])
output.mkdir()
for table in sys.argv[4:]:
    Lake(lake).table(table).write_parquet(output / f"{table}.parquet")
models = Lake(lake).table("models").drop_nulls("file")
files = {"screening": inputs / "north.csv", "speech": inputs / "audio" / "manifest.csv"}
scores = [
    score_files(lake, [files[benchmark]], model=model, variant=variant).select("model", "score", "predicted")
    for benchmark, model, variant in models.select("benchmark", "model", "variant").unique().sort("*").rows()
]
pl.concat(scores).write_parquet(output / "scores.parquet")
"""


def extract_release(commit, directory):
    archive = subprocess.run(["git", "archive", commit, "asd_pd_assets"], cwd=ROOT, capture_output=True)
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    assert archive.returncode == 0, f"the checkout lacks commit {commit}: run `git fetch --unshallow`"
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(directory, filter="data")
    return directory


def run_python(code_directory, inputs, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (code_directory, inputs)))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Each process would compile the release again.
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=inputs, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


def run_commands(code_directory, inputs, lake, commands):
    """Run all `commands` of the release in `code_directory` in one process."""
    arguments = [[*map(str, command), "--lake", str(lake)] for command in commands]
    run_python(code_directory, inputs, "-c", COMMANDS_PROGRAM, code_directory, json.dumps(arguments))


def write_inputs(directory):
    directory.mkdir()
    table = create_records(300).with_columns(
        site=pl.Series(["north", "south"] * 150), insurance=pl.Series(["a", "a", "b"] * 100)
    )
    table.write_csv(directory / "records.csv")
    table.filter(site="north").write_csv(directory / "north.csv")
    rng = np.random.default_rng(0)
    score = rng.random(200)
    predictions = {"label": rng.random(200) < score, "score": score, "sex": rng.choice(["f", "m"], 200)}
    pl.DataFrame(predictions).write_csv(directory / "vendor.csv")
    write_corpus(directory / "audio", 20)
    (directory / "lab_bayes.py").write_text(PLUGIN_SOURCE)
    return directory


@pytest.fixture(scope="module", params=RELEASE_COMMITS)
def release_directory(request, tmp_path_factory):
    """The `inputs`, the `lake` that the release built from them, and its snapshot in `expected`."""
    directory = tmp_path_factory.mktemp("release")
    code = extract_release(RELEASE_COMMITS[request.param], directory / "code")
    inputs, lake = write_inputs(directory / "inputs"), directory / "lake"
    settings = SETTINGS | {"screening.parameters.tabpfn.checkpoint": save_tiny_tabpfn(inputs)}
    commands = [
        ["add", "screening", "records.csv", "--cohort", "site", "--group", "insurance"],
        ["add", "speech", "audio/manifest.csv"],
        ["add", "predictions", "vendor.csv"],
        *(["set", key, value] for key, value in settings.items()),
        ["run"],
        ["set", "fairness.attributes", '["sex"]'],
        ["run"],
    ]
    run_commands(code, inputs, lake, commands)
    assert json.loads((lake / "lake.json").read_text()) == {"format": request.param}
    tables = [path.name for path in (lake / "tables").iterdir() if path.is_dir()]
    run_python(code, inputs, "-c", SNAPSHOT_PROGRAM, lake, inputs, directory / "expected", *tables)
    with duckdb.connect(lake / "warehouse.duckdb") as client:
        client.execute("CREATE OR REPLACE VIEW comparisons AS SELECT 'mine' AS owner")
    return directory


@pytest.fixture
def lake(release_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(release_directory / "inputs"), prepend=os.pathsep)
    (tmp_path / "inputs").symlink_to(release_directory / "inputs")  # Format 3 has relative paths.
    return shutil.copytree(release_directory / "lake", tmp_path / "lake")


def read_expected(release_directory, name):
    return pl.read_parquet(release_directory / "expected" / f"{name}.parquet")


def assert_tables_unchanged(lake, release_directory):
    names = {path.stem for path in (release_directory / "expected").iterdir()} - {"scores"}
    assert len(names) > 40
    assert names <= set(get_all_tables())
    for name in names:
        expected = read_expected(release_directory, name)
        assert_frame_equal(Lake(lake).table(name).select(expected.columns), expected, check_exact=True)


def test_tables_read_unchanged_from_python_and_sql(lake, release_directory):
    assert_tables_unchanged(lake, release_directory)
    query = " UNION ALL ".join(
        f"SELECT '{name}' AS name, count(*) AS n FROM {name}" for name in get_all_tables()
    )
    assert {row["name"]: row["n"] for row in run_sql(lake, query)} == {
        name: Lake(lake).table(name).height for name in get_all_tables()
    }


def test_predict_returns_the_same_scores_before_any_run(lake, release_directory, tmp_path):
    inputs = release_directory / "inputs"
    run_python(ROOT, inputs, "-c", SNAPSHOT_PROGRAM, lake, inputs, tmp_path / "actual")
    expected = read_expected(release_directory, "scores")
    assert set(expected["model"]) >= {*MODEL_SPECS, "bayes", "acoustic"}
    assert_frame_equal(pl.read_parquet(tmp_path / "actual" / "scores.parquet"), expected, abs_tol=1e-9)


def test_run_preserves_history_and_the_fairness_plan(lake, release_directory):
    # Training does not depend on the earlier format, so only the newest one retrains every family.
    is_newest = Lake(lake).read_format() == max(RELEASE_COMMITS)
    selected = None if is_newest else ["logistic", "bayes", "acoustic"]
    run_cli_process("run", *(["--models", ",".join(selected)] if selected else []), "--lake", lake)
    history, plan = (read_expected(release_directory, name) for name in ("history", "fairness_plan"))
    assert history["run"].max() == 2
    assert plan["amended"].item()
    assert_frame_equal(Lake(lake).table("history").filter(pl.col("run") <= 2), history)
    assert_frame_equal(Lake(lake).table("fairness_plan").select(plan.columns), plan)
    models = Lake(lake).table("models").filter(pl.col("model") != "silence")  # A newer control.
    assert set(models.filter(pl.col("model").is_in(selected) if selected else True)["status"]) == {"ok"}
    assert_frame_equal(
        Lake(lake).table("screening_folds"), read_expected(release_directory, "screening_folds")
    )
    assert set(models["model"]) == set(read_expected(release_directory, "models")["model"])
    with duckdb.connect(lake / "warehouse.duckdb") as client:
        assert client.sql("FROM comparisons").fetchall() == [("mine",)]
        assert len(client.table("transfer")) == Lake(lake).table("transfer").height


def test_migration_changes_no_table_and_is_idempotent(lake, release_directory):
    marker = (lake / "lake.json").read_bytes()
    run_cli_process("set", "schedule.watch", "false", "--lake", lake)
    study_text = (lake / "study.toml").read_text()
    # The format is recorded last, so this is the state after a kill at the migration's last step.
    (lake / "lake.json").write_bytes(marker)
    run_cli_process("set", "schedule.watch", "false", "--lake", lake)
    assert (lake / "lake.json").read_bytes() != marker
    assert (lake / "study.toml").read_text() == study_text
    assert str(release_directory) not in json.dumps(tomllib.loads(study_text)["imports"])
    assert "dagster._core" not in (lake / "dagster" / "dagster.yaml").read_text()
    assert_tables_unchanged(lake, release_directory)
    assert not lake.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_remove_reverts_settings_and_deletes_records_of_a_released_source(lake):
    run_cli_process("remove", "records.csv", "--lake", lake)
    assert (
        tomllib.loads((lake / "study.toml").read_text())["screening"]
        .keys()
        .isdisjoint(["cohort_column", "cohorts", "groups"])
    )
    assert not [path for path in lake.rglob("*") if path.is_file() and b"csv:1" in path.read_bytes()]
    assert set(Lake(lake).table("predictions")["benchmark"]) == {"speech", "imported"}


def test_run_retains_the_results_of_a_model_that_it_excludes(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # Without CUDA, `bdhpd` runs only when it is named.
    code, lake = extract_release(RELEASE_COMMITS[1], tmp_path / "code"), tmp_path / "lake"
    write_corpus(tmp_path / "audio", 12, seconds=(0.4, 0.4))
    settings = {"models": ["bdhpd"], "seeds": [1], "epochs": 1, "crop_seconds": 0.4}
    settings["finetune_encoder"] = save_encoder(tmp_path / "encoder")
    commands = [["set", f"speech.{key}", json.dumps(value)] for key, value in settings.items()]
    run_commands(code, tmp_path, lake, [["add", "speech", "audio/manifest.csv"], *commands])
    assets = ["speech/bdhpd/predictions"]
    call = f"refresh('lake', models=['bdhpd'], workers=1, assets={assets})"
    run_python(code, tmp_path, "-c", f"from asd_pd_assets.defs.refresh import refresh; {call}")
    expected = Lake(lake).table("predictions")
    assert set(expected["model"]) == {"bdhpd"}

    refresh(lake, assets=assets)
    assert Lake(lake).table("recordings")["path"].str.starts_with("../audio/").all()
    assert_frame_equal(Lake(lake).table("predictions"), expected)
    set_setting(lake, "speech.epochs", 2)
    refresh(lake, assets=assets)
    assert set(Lake(lake).table("models")["status"]) == {"skipped"}
