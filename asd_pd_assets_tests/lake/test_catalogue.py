import subprocess
import sys

import duckdb
import pytest

from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.catalogue import update_warehouse
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake
from asd_pd_assets_tests.factories.lakes import flip_child_labels, run_cli_process, run_sql


def test_warehouse_of_a_moved_lake_is_readable_from_another_directory(lake_copy, tmp_path):
    expected = run_sql(lake_copy, "SELECT * FROM leaderboard")
    (lake_copy / "tables" / "leaderboard" / "screening" / "part-child.parquet").unlink()
    program = "import duckdb, sys; print(len(duckdb.connect(sys.argv[1]).sql('FROM leaderboard').fetchall()))"
    output = subprocess.check_output(
        [sys.executable, "-c", program, lake_copy / "warehouse.duckdb"], cwd=tmp_path
    )
    assert 0 < int(output) == len([row for row in expected if row["cohort"] == "adult"])


def test_views_match_their_tables(lake_copy):
    lake = Lake(lake_copy)
    update_warehouse(lake)
    with duckdb.connect(lake.warehouse) as client:
        for name in get_all_tables():
            view, table = client.table(name), lake.table(name)
            assert (view.columns, len(view)) == (table.columns, table.height)
        assert (
            client.sql("SELECT tags['storage_version'] FROM duckdb_databases()")
            .fetchall()[0][0]
            .startswith("v1.4")
        )


@pytest.mark.slow
def test_open_client_does_not_block_a_run_and_keeps_its_tables(lake_copy):
    refresh(lake_copy)
    with duckdb.connect(lake_copy / "warehouse.duckdb") as client:
        client.execute("CREATE TABLE mine AS SELECT sum(f1) AS total FROM leaderboard")
        flip_child_labels(lake_copy)
        assert "later run" not in run_cli_process("run", "--lake", lake_copy).stderr
        (before,), (after,) = client.sql("FROM mine UNION ALL SELECT sum(f1) FROM leaderboard").fetchall()
    assert before != after == pytest.approx(Lake(lake_copy).table("leaderboard")["f1"].sum())
    moved = Lake(lake_copy.rename(lake_copy.with_name("moved")))
    update_warehouse(moved)
    with duckdb.connect(moved.warehouse) as client:
        assert client.sql("FROM mine").fetchall() == [(before,)]


def test_run_query_returns_portable_types_and_raises_input_errors(finished_lake):
    lake = Lake(finished_lake)
    result = lake.run_query(
        "SELECT sum(label) AS cases, 0.5 AS half, count(*), count(*) FROM screening_records"
    )
    assert result.row(0) == (lake.table("screening_records")["label"].sum(), 0.5, 300, 300)
    with pytest.raises(InputError, match="leaderbord"):
        lake.run_query("FROM leaderbord")


def test_existing_warehouse_gains_comments_and_keeps_a_user_view(tmp_path):
    lake = Lake(tmp_path)
    lake.tables.mkdir()
    old_view = 'CREATE OR REPLACE VIEW "findings" AS SELECT 1;'
    (lake.tables / "views.sql").write_text(old_view)
    with duckdb.connect(lake.warehouse) as client:
        client.execute(f"{old_view} CREATE VIEW report AS SELECT 2 AS mine")
    update_warehouse(lake)
    with duckdb.connect(lake.warehouse) as client:
        views = client.sql("SELECT view_name, comment FROM duckdb_views() WHERE NOT internal").fetchall()
        columns = client.sql(
            "SELECT table_name, column_name, comment FROM duckdb_columns() WHERE NOT internal"
        )
        tables = [table for name, table in get_all_tables().items() if name != "report"]
        assert dict(views) == {table.name: table.description for table in tables} | {"report": None}
        expected = {
            (table.name, column.name, column.description) for table in tables for column in table.columns
        }
        assert set(columns.fetchall()) == expected | {("report", "mine", None)}
