"""Time reading, cleaning, splitting and auditing a million screening records in two CSV files."""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from asd_pd_assets.screening.data.audits import audit_cohort, audit_sources
from asd_pd_assets.screening.data.folds import assign_folds
from asd_pd_assets.screening.data.records import drop_rejects, find_rejects, read_rows
from asd_pd_assets.study.sections.screening import ScreeningData, ScreeningSource


def write_source(path: Path, row_count: int, seed: int) -> ScreeningSource:
    """Write `row_count` rows with the UCI files' columns, inconsistent spellings and missing values."""
    rng = np.random.default_rng(seed)

    def sample_column(*choices: str) -> pl.Series:
        return pl.Series(choices).gather(rng.integers(len(choices), size=row_count))

    items = rng.integers(2, size=(10, row_count), dtype=np.int8)
    item_total = items.sum(axis=0)
    pl.DataFrame(
        {
            **{f"A{number}_Score": item for number, item in enumerate(items, 1)},
            "age": sample_column("?", *map(str, range(1, 66))),
            "gender": sample_column("f", "m", "F", "M"),
            "ethnicity": sample_column(
                "White-European", "white european", "'Middle Eastern '", "Asian", "Black", "?"
            ),
            "jundice": sample_column("no", "yes"),
            "austim": sample_column("no", "yes"),
            "contry_of_res": sample_column("Jordan", "'United States'", "India", "'New Zealand'"),
            "used_app_before": sample_column("no", "yes"),
            "result": item_total,
            "age_desc": sample_column("'18 and more'"),
            "relation": sample_column("Self", "Parent", "?"),
            "Class/ASD": pl.Series(["NO", "YES"]).gather((item_total + rng.normal(size=row_count) > 6) * 1),
        }
    ).write_csv(path)
    return ScreeningSource(name=path.name, path=path)


@contextmanager
def print_elapsed_time(step: str) -> Iterator[None]:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    print(f"{step:16}{wall_seconds:6.1f} s wall {cpu_seconds:6.1f} s CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    rows_per_file = parser.parse_args().records // 2
    with tempfile.TemporaryDirectory() as directory:
        study = ScreeningData(
            sources=tuple(write_source(Path(directory, f"{n}.csv"), rows_per_file, n) for n in (1, 2))
        )
        features = list(study.features)
        with print_elapsed_time("read and clean"):
            rows = read_rows(study)
            records = drop_rejects(rows, find_rejects(rows, features, (), "strict"))
    cohorts = {name: records.filter(cohort=name) for name in study.cohorts}
    with print_elapsed_time("split"):
        folds = {
            name: assign_folds(
                cohort, features=features, groups=(), protocol="strict", seed=42, holdout=0.2, folds=5
            )
            for name, cohort in cohorts.items()
        }
    with print_elapsed_time("audit"):
        audit_sources(rows, features, ())
        for name, cohort in cohorts.items():
            audit_cohort(name, cohort, folds[name], features, ())
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )
    print(f"{rows.height:,} rows read, {records.height:,} retained; peak memory {peak_gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
