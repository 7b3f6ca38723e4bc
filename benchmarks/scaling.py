"""The time and memory of cold runs on generated records, as their columns, rows or cohorts grow tenfold.

    python -m benchmarks.scaling [CASE ...]

Each of `columns`, `rows` and `cohorts` compares two runs of `logistic` and the controls.
`wide` and `tall` each measure one run of `logistic` and `xgboost`.
Every run also prints its `--dry-run` estimate.
"""

import argparse
import resource
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from asd_pd_assets.api.planning import plan_run
from benchmarks.measuring import measure_cli


class Shape(NamedTuple):
    rows: int
    columns: int
    cohorts: int = 1
    models: str = "logistic"


CASES = {
    "columns": [Shape(1000, 60), Shape(1000, 600)],
    "rows": [Shape(20_000, 30), Shape(200_000, 30)],
    "cohorts": [Shape(300, 10, 2), Shape(3000, 10, 20)],
    "wide": [Shape(1000, 1990, models="logistic,xgboost")],  # A table has at most 2,000 columns in all.
    "tall": [Shape(200_000, 30, models="logistic,xgboost")],
}


def write_records(path: Path, shape: Shape) -> None:
    """Write continuous features, of which the first five give the label's log odds."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(shape.rows, shape.columns)).round(3)
    logits = features[:, :5] @ [1.0, -0.8, 0.6, -0.4, 0.2] - 1
    pl.DataFrame(features, [f"x{index}" for index in range(shape.columns)], orient="row").with_columns(
        label=(logits + rng.logistic(size=shape.rows) > 0).astype(int),
        sex=rng.choice(["female", "male"], shape.rows),
        clinic=np.char.add("clinic_", (np.arange(shape.rows) % shape.cohorts).astype(str)),
    ).write_csv(path)


def create_lake(directory: Path, shape: Shape) -> Path:
    records, lake = directory / "records.csv", directory / "lake"
    write_records(records, shape)
    options = ("--label", "label", "--all-features", "--exclude", "sex", "--cohort", "clinic", "--no-subject")
    measure_cli("add", "screening", records, *options, "--lake", lake)
    measure_cli("set", "screening.models", shape.models, "--lake", lake)
    return lake


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_cold_run(shape: Shape) -> float:
    """Print the time and peak memory of a cold run, and return its seconds."""
    with tempfile.TemporaryDirectory() as directory:
        lake = create_lake(Path(directory), shape)
        estimate = plan_run(lake)["seconds"].sum()
        cpu_start = get_child_cpu_seconds()
        seconds, gigabytes, _ = measure_cli("run", "--lake", lake)
    cpu_seconds = get_child_cpu_seconds() - cpu_start
    print(
        f"{shape}: {seconds:.1f} s, {cpu_seconds:.1f} CPU s, {gigabytes:.2f} GB; estimated {estimate:.0f} s",
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help="All by default.")
    for case in parser.parse_args().cases or CASES:
        first, *others = map(measure_cold_run, CASES[case])
        for seconds in others:
            print(f"Ten times the {case} take {seconds / first:.1f} times as long.")
