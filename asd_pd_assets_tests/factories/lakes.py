"""A study that runs in seconds, and helpers that run the CLI on it."""

import json
import socket
import subprocess
import sys

import numpy as np
import polars as pl

from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import add_sources, set_value
from asd_pd_assets.study.sections.screening import ScreeningSource

COMMAND = [sys.executable, "-m", "asd_pd_assets.cli"]
POLL_INTERVAL_SECONDS = 0.1  # Listing a lake more often would take a whole core.
RESULT_TABLES = ("predictions", "models", "importance", "robustness", "leaderboard", "fairness_verdicts")


def create_records(count=300, seed=0):
    rng = np.random.default_rng(seed)
    items = rng.integers(2, size=(count, 10))
    return pl.DataFrame(items, [f"A{number}" for number in range(1, 11)]).with_columns(
        age=np.where(np.arange(count) % 2, rng.integers(4, 12, count), rng.integers(18, 60, count)),
        sex=rng.choice(["f", "m"], count),
        label=(items[:, :5].sum(axis=1) + rng.normal(0, 0.7, count) > 2.5).astype(int),
    )


def create_small_lake(lake, models=("logistic", "adaboost")):
    """Two cohorts, three folds and small grids. The source is inside the lake, so a copy is complete."""
    settings = {
        "screening.models": list(models),
        "screening.folds": 3,
        "screening.cohorts": {"child": {"ages": [1, 11]}, "adult": {"ages": [17, 64]}},
        "screening.grids": {"logistic": {"C": [0.1, 1.0]}, "adaboost": {"n_estimators": [5, 15]}},
        "screening.parameters.adaboost.n_estimators": 15,
        "evaluation.bootstrap_samples": 200,
    }
    add_sources(
        lake, "screening.sources", [ScreeningSource(name="records.csv", path=lake / "records.csv")], settings
    )
    create_records().write_csv(lake / "records.csv")
    return lake


def shrink_study(lake, screening_models=(), speech_models=()):
    """Limit the study to the controls and these models, with the fewest nested folds and resamples."""
    settings = {
        "screening.models": list(screening_models),
        "screening.folds": 3,
        "speech.models": list(speech_models),
        "evaluation.bootstrap_samples": 200,
    }
    for key, value in settings.items():
        set_value(lake, key, value)


def flip_child_labels(lake):
    """Invert the labels of some children. The adult cohort is unchanged."""
    flipped = pl.when(pl.col("age") < 6).then(1 - pl.col("label")).otherwise("label")
    create_records().with_columns(label=flipped).write_csv(lake / "records.csv")


def run_cli_process(*arguments, check=True, **options):
    completed_process = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in completed_process.stderr, completed_process.stderr
    assert not check or completed_process.returncode == 0, completed_process.stderr
    return completed_process


def run_sql(lake, query):
    return json.loads(run_cli_process("sql", query, "--lake", lake, "--format", "json").stdout)


def assert_sql_reads_every_row(lake):
    """DISTINCT makes DuckDB read every column."""
    counts = (f"SELECT '{name}', count(*) FROM (SELECT DISTINCT * FROM {name})" for name in get_all_tables())
    actual = dict(Lake(lake).run_query(" UNION ALL ".join(counts)).rows())
    assert actual == {name: Lake(lake).table(name).height for name in get_all_tables()}


def assert_same_results(lake, other):
    for table in RESULT_TABLES:
        actual = Lake(lake).table(table)
        assert actual.height and actual.equals(Lake(other).table(table)), table


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
