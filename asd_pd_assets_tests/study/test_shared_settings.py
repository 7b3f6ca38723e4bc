"""The settings that `add` makes are reverted with their source, and cohorts are derived from the data."""

import random

import polars as pl
import pytest

from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.factories.lakes import shrink_study
from asd_pd_assets_tests.factories.records import create_answers
from asd_pd_assets_tests.factories.visits import create_visits, write_table

OPTIONS = [("--feature", "A1"), ("--cohort", "site"), ("--group", "insurance"), ("--subject", "code")]


def write_survey(directory, name, seed=0, sites=("north", "south")):
    table = create_answers(120, seed).with_columns(
        site=pl.Series(sites * (120 // len(sites))),
        insurance=pl.Series(["a", "b", "c"] * 40),
        code=pl.int_range(120) + 1000 * seed,
    )
    return write_table(directory, table, name)


@pytest.fixture
def assert_equals_new_lake(run_cli, tmp_path):
    def assert_equals_new_lake(*arguments):
        run_cli("add", "screening", *arguments, lake=tmp_path / "new")
        assert (
            load_study(tmp_path / "lake").flatten_settings()
            == load_study(tmp_path / "new").flatten_settings()
        )

    return assert_equals_new_lake


@pytest.mark.parametrize("option", OPTIONS, ids=str)
@pytest.mark.parametrize("is_removed", [False, True])
def test_add_again_reverts_previous_options(option, is_removed, run_cli, assert_equals_new_lake, tmp_path):
    path = write_survey(tmp_path, "a.csv")
    run_cli("add", "screening", path, *option)
    if is_removed:
        run_cli("remove", "a.csv")
    run_cli("add", "screening", path)
    assert_equals_new_lake(path)


@pytest.mark.parametrize("option", OPTIONS[:3], ids=str)
@pytest.mark.parametrize("order", [1, -1])
def test_remove_one_of_two_sources_reverts_its_options(
    option, order, run_cli, assert_equals_new_lake, tmp_path
):
    first, second = write_survey(tmp_path, "a.csv"), write_survey(tmp_path, "b.csv", 1)
    for arguments in [(first, *option), (second,)][::order]:
        run_cli("add", "screening", *arguments)
    run_cli("remove", "a.csv")
    assert_equals_new_lake(second)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_random_adds_and_removes_equal_a_new_lake(seed, run_cli, tmp_path):
    rng, commands = random.Random(seed), {}
    options = {"a.csv": OPTIONS[:3], "b.csv": OPTIONS[1:3], "c.csv": OPTIONS[2:3]}
    paths = {name: write_survey(tmp_path, name, index) for index, name in enumerate(options)}
    for step in range(8):
        name = rng.choice(list(options))
        if name in commands and len(commands) > 1 and rng.random() < 0.5:
            run_cli("remove", name)
            del commands[name]
        else:
            arguments = [word for option in options[name] if rng.random() < 0.4 for word in option]
            commands[name] = ("add", "screening", paths[name], *arguments)
            run_cli(*commands[name])
        for command in commands.values():
            run_cli(*command, lake=tmp_path / str(step))
        assert (
            load_study(tmp_path / "lake").flatten_settings()
            == load_study(tmp_path / str(step)).flatten_settings()
        )


def test_remove_keeps_the_features_of_a_remaining_source(run_cli, assert_equals_new_lake, tmp_path):
    first, second = (
        write_table(tmp_path, create_visits(60, 1, seed).drop("person"), f"{seed}.csv") for seed in (0, 1)
    )
    run_cli("add", "screening", first, "--feature", "f0")
    run_cli("add", "screening", second)
    run_cli("remove", "0.csv")
    assert_equals_new_lake(second, "--feature", "f0")


def test_remove_keeps_user_settings(run_cli, tmp_path):
    path = write_survey(tmp_path, "a.csv")
    run_cli("set", "screening.cohorts", "{young = {ages = [1, 6]}, old = {ages = [7, 11]}}")
    run_cli("add", "screening", path, "--group", "insurance")
    run_cli("set", "screening.groups", "insurance,site")
    run_cli("remove", "a.csv")
    run_cli("add", "screening", path)
    screening = load_study(tmp_path / "lake").screening
    assert (screening.cohort_names, screening.groups) == (("young", "old"), ("insurance", "site"))


def test_remove_reverts_the_reference_group_of_an_import(run_cli, tmp_path):
    path = write_table(tmp_path, create_visits(60, 1))
    run_cli("set", "fairness.references.site", "north")
    run_cli("add", "predictions", path, "--reference", "m")
    assert load_study(tmp_path / "lake").fairness.references == {"site": "north", "sex": "male"}
    run_cli("remove", "table")
    assert load_study(tmp_path / "lake").fairness.references == {"site": "north"}


@pytest.mark.parametrize("is_set", [False, True])
def test_unsetting_the_last_grid_axis_restores_the_default_grid(is_set, run_cli, tmp_path):
    run_cli("add", "screening", write_survey(tmp_path, "a.csv"))
    if is_set:
        run_cli("set", "screening.grids.logistic.C", "0.1,1")
    run_cli("set", "screening.grids.logistic.C", "default")
    assert load_study(tmp_path / "lake").screening.grids == {}


def test_new_cohort_value_creates_a_cohort(run_cli, tmp_path):
    lake = tmp_path / "lake"
    run_cli("add", "screening", write_survey(tmp_path, "a.csv"), "--cohort", "site")
    write_survey(tmp_path, "a.csv", sites=("north", "south", "West End"))
    refresh(lake, assets=["screening/screening_records"])
    sizes = dict(Lake(lake).table("screening_records")["cohort"].value_counts().rows())
    assert sizes == {"north": 40, "south": 40, "west_end": 40}
    (tmp_path / "a.csv").unlink()
    assert load_study(lake).screening.cohort_names == ("north", "south", "west_end")


@pytest.mark.slow
def test_run_reports_rows_outside_the_listed_cohorts(run_cli, tmp_path):
    run_cli("add", "screening", write_survey(tmp_path, "a.csv"), "--cohort", "site")
    run_cli("set", "screening.cohorts", '{north = {value = "north"}}')
    shrink_study(tmp_path / "lake")
    assert "Left out: 60 of 120 rows, as no cohort." in run_cli("run", "--workers", 1)


@pytest.mark.parametrize(
    "repeated",
    [("--score", "f0"), ("--threshold", "0.3"), ("--margin", "0.9", "--margin", "0.7")],
    ids=str,
)
def test_repeated_option_is_rejected(repeated, run_cli, tmp_path):
    options = ("--label", "label", "--score", "score", "--threshold", 0.5, "--group", "sex")
    with pytest.raises(InputError, match=f"{repeated[0]} takes one value"):
        run_cli("audit", write_table(tmp_path, create_visits(60, 1)), *options, *repeated)
