"""After any sequence of operations, a final run gives the tables of a new lake and loses no user's file."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake
from asd_pd_assets_tests.factories.lakes import COMMAND, POLL_INTERVAL_SECONDS, assert_sql_reads_every_row
from asd_pd_assets_tests.factories.records import create_answers
from asd_pd_assets_tests.factories.visits import create_visits

pytestmark = pytest.mark.slow

# A sequence takes about a minute, so further seeds are run on request.
SEEDS = [int(seed) for seed in os.environ.get("ASD_PD_TEST_SEEDS", "3").split(",")]
BASE_SETTINGS = {
    "screening.models": "logistic,adaboost",
    "screening.folds": "2",
    "screening.grids.adaboost.n_estimators": "5,10",
    "evaluation.bootstrap_samples": "200",
}
SETTINGS = {
    "screening.parameters.logistic.C": ["0.00001", "10", "default"],
    "screening.grids.logistic.C": ["0.1,1", "default"],
    "screening.protocol": ["paper", "default"],
    "screening.folds": ["2", "3"],  # With a holdout, and by nested cross-validation.
    "screening.seed": ["1", "default"],
    "evaluation.confidence": ["0.8", "default"],
    "fairness.attributes": ['["sex"]', "default"],
}
# Each source can be added alone, whichever of its options are chosen. Only one chooses the features.
SOURCE_OPTIONS = {
    "a.csv": [("--cohort", "site"), ("--group", "insurance"), ("--feature", "A1", "--feature", "A2")],
    "b.csv": [("--cohort", "site"), ("--group", "region")],
    "vendor": [("--reference", "m"), ("--subject", "person")],
}
USER_FILE_NAMES = (
    "notes.txt",
    "mine.parquet",
    "part-mine.parquet",
    "mine.npz",
    "mine.json",
    ".mine.unfinished",
)
OPERATIONS = ("add_source", "remove_source", "set_setting", "write_source", "run_partially", "kill_run")


@dataclass
class Scenario:
    """Applies operations to `lake`, and tracks the sources and settings that a new lake would be given."""

    run_cli: object
    directory: object
    rng: random.Random
    sources: dict = field(default_factory=dict)
    settings: dict = field(default_factory=lambda: dict(BASE_SETTINGS))
    user_files: list = field(default_factory=list)

    @property
    def lake(self):
        return self.directory / "lake"

    def get_path(self, name):
        return self.directory / f"{name.removesuffix('.csv')}.csv"

    def write_source(self, name=None):
        name, seed = name or self.rng.choice(list(self.sources)), self.rng.randrange(1000)
        if name == "vendor":
            table = create_visits(60, self.rng.choice([1, 3]), seed)
        else:
            sites = self.rng.choice([["north"], ["north", "south"], ["west", "north"]])
            table = create_answers(160, seed, ages=self.rng.choice([(2, 11), (20, 60)])).with_columns(
                site=pl.Series(sites * (160 // len(sites))),
                insurance=pl.Series(self.rng.choices("ab", k=160)),
                region=pl.Series(self.rng.choices("xy", k=160)),
            )
        table.write_csv(self.get_path(name))

    def add_source(self):
        name = self.rng.choice(list(SOURCE_OPTIONS))
        options = [word for option in SOURCE_OPTIONS[name] if self.rng.random() < 0.5 for word in option]
        self.sources[name] = (
            "add",
            "predictions" if name == "vendor" else "screening",
            self.get_path(name),
            *options,
            *(["--confirm"] if name == "vendor" else []),  # Random scores can look reversed.
        )
        self.run_cli(*self.sources[name])

    def remove_source(self):
        while len(self.sources) < 2:  # A lake without sources would run the simulated study.
            self.add_source()
        name = self.rng.choice(list(self.sources))
        self.run_cli("remove", name)
        del self.sources[name]

    def set_setting(self):
        key = self.rng.choice(list(SETTINGS))
        self.settings[key] = self.rng.choice(SETTINGS[key])
        self.run_cli("set", key, self.settings[key])

    def run_partially(self):
        refresh(self.lake, models=[self.rng.choice(["logistic", "adaboost"])])

    def kill_run(self):
        def list_manifests():
            return {(path, path.stat().st_mtime_ns) for path in self.lake.glob("receipts/**/part-*.json")}

        self.write_source()
        before, write_count = list_manifests(), self.rng.randrange(1, 60)
        command = [*COMMAND, "run", "--lake", self.lake]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(FileNotFoundError):  # The run deletes manifests while they are listed.
                    if len(list_manifests() - before) >= write_count:
                        process.kill()
                time.sleep(POLL_INTERVAL_SECONDS)
        assert process.returncode in (0, -signal.SIGKILL)

    def add_user_files(self):
        directories = [self.lake / name for name in ("models", "simulated", "report", "cache", "dagster")]
        directories += self.rng.choices(sorted(filter(Path.is_dir, self.lake.rglob("*"))), k=12)
        for directory in directories:
            if not any(part.startswith(".") for part in directory.relative_to(self.lake).parts):
                directory.mkdir(exist_ok=True)
                self.user_files.append(directory / self.rng.choice(USER_FILE_NAMES))
                self.user_files[-1].write_text("mine")


@pytest.mark.parametrize("seed", SEEDS)
def test_final_run_equals_a_new_lake(seed, run_cli, tmp_path):
    scenario, new_lake = Scenario(run_cli, tmp_path, random.Random(seed)), tmp_path / "new"
    for name in SOURCE_OPTIONS:
        scenario.write_source(name)
    for key, value in BASE_SETTINGS.items():
        run_cli("set", key, value)
    scenario.add_source()
    for operation in scenario.rng.sample(OPERATIONS * 2, 2 * len(OPERATIONS)):
        scenario.add_user_files()
        getattr(scenario, operation)()
    refresh(scenario.lake)

    for key, value in scenario.settings.items():
        if value != "default":
            run_cli("set", key, value, lake=new_lake)
    for command in scenario.sources.values():
        run_cli(*command, lake=new_lake)
    refresh(new_lake)

    assert Lake(new_lake).table("leaderboard").height
    for name in get_all_tables().keys() - {"history"}:
        actual, expected = (
            drop_amendments(name, Lake(lake).table(name)) for lake in (scenario.lake, new_lake)
        )
        assert_frame_equal(actual, expected, check_exact=True)
    assert_sql_reads_every_row(scenario.lake)
    assert {path.read_text() for path in scenario.user_files} == {"mine"}


def drop_amendments(name, table):
    """Drop what depends on whether the fairness plan was amended, the report's size included."""
    if name == "findings":
        return table.filter(~pl.col("sentence").str.contains("plan was amended")).drop("position")
    return table.drop("amended", "first_plan_hash", "bytes", strict=False)
