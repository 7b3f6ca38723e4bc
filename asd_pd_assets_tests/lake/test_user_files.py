"""The product deletes or replaces only the files that it recorded as its own, and keeps them owner-only."""

import os
import shutil
import stat

import dagster as dg
import duckdb
import pytest

from asd_pd_assets.definitions import build_definitions
from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.catalogue import update_warehouse
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import set_value
from asd_pd_assets_tests.factories.lakes import (
    assert_same_results,
    create_records,
    create_small_lake,
    shrink_study,
)
from asd_pd_assets_tests.factories.visits import create_visits, write_table

USER_FILES = (
    "models/mine.zip",
    f"models/{'a' * 32}.zip",
    "simulated/notes.txt",
    "report/draft.html",
    "cache/ab/mine.npz",
    "cache/.mine.unfinished",
    "tables/metrics/mine.parquet",
    "tables/metrics/screening/part-mine.parquet",
    "dagster/notes.txt",
    "frames/mine.parquet",
    "estimators/mine.py",
)


def write_user_files(lake, names=USER_FILES):
    for name in names:
        (lake / name).parent.mkdir(parents=True, exist_ok=True)
        (lake / name).write_text(name)


def assert_files_unchanged(lake, names=USER_FILES):
    assert [(lake / name).read_text() for name in names] == list(names)


@pytest.mark.slow
def test_run_keeps_and_ignores_user_files(lake_copy, finished_lake):
    write_user_files(lake_copy)
    set_value(lake_copy, "evaluation.screening_prevalence", 0.1)
    refresh(lake_copy)
    assert_files_unchanged(lake_copy)
    assert_same_results(lake_copy, finished_lake)
    assert Lake(lake_copy).run_query("FROM metrics").height == Lake(finished_lake).table("metrics").height


def test_copied_partition_file_is_ignored(lake_copy):
    lake, directory = Lake(lake_copy), lake_copy / "tables/leaderboard/screening"
    expected = lake.table("leaderboard").height
    shutil.copy(directory / "part-child.parquet", directory / "part-child copy.parquet")
    shutil.copytree(directory, directory.with_name("backup"))
    update_warehouse(lake)
    with duckdb.connect(lake.warehouse) as client:
        assert len(client.table("leaderboard")) == lake.table("leaderboard").height == expected


@pytest.mark.parametrize("source", ["mine.csv", "screening.csv"])
@pytest.mark.slow
def test_first_source_deletes_only_the_simulated_files(source, run_cli, tmp_path):
    lake = tmp_path / "lake"
    refresh(lake, assets=["screening/screening_rows"])
    write_user_files(lake)
    create_records().write_csv(lake / "simulated" / "mine.csv")
    run_cli("add", "screening", lake / "simulated" / source)
    assert Lake(lake).table("screening_rows").is_empty()
    refresh(lake, assets=["screening/screening_rows"])
    assert set(Lake(lake).table("screening_rows")["source"]) == {source}
    assert_files_unchanged(lake)
    assert (lake / "simulated" / "speech").exists() == (source == "screening.csv")


@pytest.mark.parametrize(
    "command",
    [
        ("set", "screening.protocl", "paper"),
        ("remove", "nothing"),
        ("run", "--models", "logistc"),
        ("sql", "FROM leaderboard"),
        ("predict", "new.csv", "--model", "logistic"),
        ("export", "out", "--model", "acoustic"),
        ("report",),
    ],
    ids=lambda command: command[0],
)
def test_failed_command_creates_no_lake(command, run_cli, tmp_path):
    with pytest.raises(InputError):
        run_cli(*command, lake=tmp_path)
    assert not list(tmp_path.iterdir())


def test_table_rejects_a_directory_that_is_not_a_lake(tmp_path):
    with pytest.raises(InputError, match="is not a lake"):
        Lake(tmp_path / "dat_lake").table("leaderboard")


def test_update_warehouse_keeps_a_user_view(lake_copy):
    update_warehouse(Lake(lake_copy))
    with duckdb.connect(lake_copy / "warehouse.duckdb") as client:
        client.execute("CREATE OR REPLACE VIEW metrics AS SELECT 'mine' AS owner")
    moved = Lake(lake_copy.rename(lake_copy.with_name("moved")))
    update_warehouse(moved)
    with duckdb.connect(moved.warehouse) as client:
        assert client.sql("FROM metrics").fetchall() == [("mine",)]
        assert len(client.table("leaderboard")) == moved.table("leaderboard").height > 0


def test_shared_dagster_instance_keeps_the_history_of_other_projects(lake_copy, tmp_path):
    @dg.asset
    def other_project():
        return 1

    (tmp_path / "home").mkdir()
    set_value(lake_copy, "schedule.tolerance", 0.5)
    with dg.DagsterInstance.local_temp(str(tmp_path / "home")) as instance:
        dg.materialize([other_project], instance=instance)
        instance.add_dynamic_partitions("imports", ["other_import"])
        job = build_definitions(lake_copy).resolve_job_def("refresh_all")
        assert job.execute_in_process(instance=instance).success
        assert instance.fetch_materializations(dg.AssetKey("history"), limit=1).records
        assert instance.fetch_materializations(other_project.key, limit=1).records
        assert instance.get_dynamic_partitions("imports") == ["other_import"]


@pytest.mark.parametrize("has_other_files", [False, True])
@pytest.mark.slow
def test_lake_is_readable_only_by_its_owner(has_other_files, tmp_path):
    lake, previous_umask = tmp_path / "lake", os.umask(0o022)
    try:
        lake.mkdir()
        write_user_files(lake, ["notes.txt"] * has_other_files)
        refresh(create_small_lake(lake), assets=["screening/majority/models"], workers=1)
    finally:
        os.umask(previous_umask)
    readable = {path.name for path in lake.iterdir() if path.stat().st_mode & 0o077 and path.stat().st_size}
    assert readable <= {"notes.txt", "records.csv", "lake.json"}
    assert stat.S_IMODE(lake.stat().st_mode) == (0o755 if has_other_files else 0o700)


@pytest.mark.slow
def test_export_replaces_only_its_own_unedited_files(run_cli, tmp_path):
    export_directory = tmp_path / "paper"
    for name in ("first", "second"):
        run_cli("add", "predictions", write_table(tmp_path, create_visits(80, 1).drop("sex"), f"{name}.csv"))
    shrink_study(tmp_path / "lake")
    refresh(tmp_path / "lake")
    write_user_files(export_directory, ["tables/findings.csv", "tables/mine.csv"])
    with pytest.raises(InputError, match=r"findings.csv .* --overwrite"):
        run_cli("report", "--export", export_directory)
    assert_files_unchanged(export_directory, ["tables/findings.csv"])
    run_cli("report", "--export", export_directory, "--overwrite")
    assert list(export_directory.rglob("*first*"))
    run_cli("remove", "first")
    refresh(tmp_path / "lake")
    run_cli("report", "--export", export_directory)
    assert not list(export_directory.rglob("*first*"))
    assert_files_unchanged(export_directory, ["tables/mine.csv"])
