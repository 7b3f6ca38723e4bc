"""DuckDB views over the lake's Parquet files: in `warehouse.duckdb`, and in memory for one query."""

import glob
import io
import logging
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from asd_pd_assets.errors import InputError
from asd_pd_assets.files import get_temporary_path, replace_file, restrict_to_owner
from asd_pd_assets.lake.layout import LakeLayout
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.schema import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

log = logging.getLogger(__name__)

# Older clients cannot open a database in a newer storage format.
STORAGE_VERSION = "v1.4.0"
_CREATE_VIEW = "CREATE OR REPLACE VIEW"
_COMMENT_ON = "COMMENT ON"
_READ_OPTIONS = "union_by_name = true, hive_partitioning = false"
_SQL_TYPES = {"String": "VARCHAR", "Int64": "BIGINT", "Float64": "DOUBLE", "Boolean": "BOOLEAN"}
_PORTABLE_TYPES = {"HUGEINT": "BIGINT", "DECIMAL": "DOUBLE", "INTERVAL": "VARCHAR", "UUID": "VARCHAR"}


def run_query(lake: LakeLayout, sql: str) -> pl.DataFrame:
    """Run `sql` on views in an in-memory database, which no other client can lock."""
    import duckdb

    lake.require_existing()
    if not lake.tables.exists():
        raise InputError(f"{lake.root} has no results yet. Run `asd-pd run`, or name a lake with --lake.")
    identifiers = set(re.findall(r"\w+", sql.lower()))
    # Binding a view reads its files' footers, so only the views that the query names are created.
    tables = [
        table for name, table in get_all_tables().items() if name in identifiers
    ] or get_all_tables().values()
    try:
        with _connect_in_memory() as connection:
            for table in tables:
                connection.execute(_build_view(lake, table, _select_listed_partitions(lake, table)))
            result = connection.sql(sql)
            return pl.DataFrame() if result is None else pl.DataFrame(_normalize_result_columns(result))
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        advice = " `asd-pd run` rebuilds damaged files." if "part-" in str(error) else ""
        raise InputError(f"{error}{advice}") from None


def update_warehouse(lake: LakeLayout) -> None:
    """Rewrite the views if a schema, a description or the lake's location has changed; else open nothing."""
    views = {
        name: _build_view(lake, table, _select_partitions(lake, table))
        for name, table in get_all_tables().items()
    }
    script, script_path = "\n".join(views.values()), lake.tables / "views.sql"
    recorded_script = script_path.read_text(encoding="utf-8") if script_path.exists() else ""
    schemas = {_get_schema_path(lake, table): table for table in get_all_tables().values()}
    if lake.warehouse.exists() and recorded_script == script and all(map(Path.exists, schemas)):
        return
    import duckdb

    for path, table in schemas.items():
        # A view over no files is an error, so each table has one file without rows.
        buffer = io.BytesIO()
        table.create_empty_frame().write_parquet(buffer)
        replace_file(path, buffer.getvalue())
    if not lake.warehouse.exists():
        _create_warehouse(lake)
    try:
        with _connect_in_memory() as connection:
            connection.execute(
                f"ATTACH {_quote_literal(str(lake.warehouse))} AS warehouse; USE warehouse; BEGIN"
            )
            # Old and new views are both recorded until the commit, in case the process is killed.
            recorded_script = f"{recorded_script}\n{script}"
            replace_file(script_path, recorded_script.encode())
            user_names = _find_user_objects(connection, recorded_script)
            for name, view in views.items():
                if name in user_names:
                    log.warning(
                        "%s has a user-defined table or view named %s, so the lake's view is not created.",
                        lake.warehouse,
                        name,
                    )
                else:
                    connection.execute(view)
            connection.execute("COMMIT")
    except duckdb.Error as error:
        log.warning("The views of %s will be updated by a later run: %s", lake.warehouse, error)
        return
    replace_file(script_path, script.encode())


def _find_user_objects(connection: DuckDBPyConnection, recorded_script: str) -> set[str]:
    """Return the names of all tables, and of the views that `recorded_script` did not define."""
    scope = "WHERE database_name = 'warehouse' AND schema_name = 'main'"
    tables = connection.sql(f"SELECT lower(table_name) FROM duckdb_tables() {scope}").fetchall()
    views = connection.sql(f"SELECT lower(view_name), sql FROM duckdb_views() {scope}").fetchall()
    statements = re.split(rf"(?m)^(?={_CREATE_VIEW}|{_COMMENT_ON})", recorded_script)
    recorded_views = [text for text in statements if text.startswith(_CREATE_VIEW)]
    queries = _normalize_queries(connection, [*recorded_views, *(sql for _, sql in views)])
    recorded_queries = {queries[view] for view in recorded_views}
    return {name for (name,) in tables} | {
        name for name, sql in views if queries[sql] not in recorded_queries
    }


def _normalize_queries(connection: DuckDBPyConnection, views: list[str]) -> dict[str, str]:
    """Return the query of each CREATE VIEW statement in `views`, as DuckDB prints it if it can parse it."""
    queries = {view: view.partition(" AS ")[2] for view in views}
    rows = connection.execute(
        "SELECT query, CASE WHEN (tree->>'error')::BOOLEAN THEN query ELSE json_deserialize_sql(tree) END "
        "FROM (SELECT query, json_serialize_sql(query) AS tree FROM unnest(?::VARCHAR[]) AS t(query))",
        [list(queries.values())],
    ).fetchall()
    normalized = dict(rows)
    return {view: normalized[query] for view, query in queries.items()}


def _create_warehouse(lake: LakeLayout) -> None:
    temporary_path = get_temporary_path(lake.tables / lake.warehouse.name)
    lake.warehouse.with_suffix(".duckdb.wal").unlink(missing_ok=True)
    with _connect_in_memory() as connection:
        connection.execute(
            f"ATTACH {_quote_literal(str(temporary_path))} AS warehouse (STORAGE_VERSION '{STORAGE_VERSION}')"
        )
    restrict_to_owner(temporary_path)
    temporary_path.rename(lake.warehouse)


def _connect_in_memory() -> DuckDBPyConnection:
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False})


def _normalize_result_columns(result: DuckDBPyRelation) -> DuckDBPyRelation:
    """Return `result` with unique column names, and types that every output format supports."""
    columns, name_counts = [], Counter[str]()
    for position, (name, sql_type) in enumerate(zip(result.columns, map(str, result.types), strict=True), 1):
        portable_type = _PORTABLE_TYPES.get(sql_type.split("(")[0], sql_type)
        unique_name = f"{name}_{name_counts[name]}" if name_counts[name] else name
        columns.append(f"CAST(#{position} AS {portable_type}) AS {_quote_identifier(unique_name)}")
        name_counts[name] += 1
    return result.select(", ".join(columns))


def _get_schema_path(lake: LakeLayout, table: Table) -> Path:
    # Matches the partitions' glob. No partition has this name, since keys are percent-encoded.
    return lake.tables / table.name / "part-@schema.parquet"


def _select_listed_partitions(lake: LakeLayout, table: Table) -> str:
    """Return a FROM clause for the current partitions. It needs no schema file, and so no write access."""
    columns = ", ".join(
        f"NULL::{_SQL_TYPES[str(column.dtype)]} AS {_quote_identifier(column.name)}"
        for column in table.columns
    )
    files = ", ".join(_quote_literal(glob.escape(str(path))) for path in lake.list_table_files(table.name))
    rows = f" UNION ALL BY NAME FROM read_parquet([{files}], {_READ_OPTIONS})" if files else ""
    return f"(SELECT {columns} WHERE false{rows})"


def _select_partitions(lake: LakeLayout, table: Table) -> str:
    """Return a FROM clause that reads what `lake.list_table_files` lists at the time of each query."""
    directory, manifests = (lake.tables / table.name).as_posix(), lake.manifests.as_posix()
    data_glob = _quote_literal(f"{glob.escape(directory)}/**/part-*.parquet")
    manifest_glob = _quote_literal(f"{glob.escape(manifests)}/**/{table.name}/part-*.json")
    data_name = rf"""replace("@file"[{len(directory) + 1}:], '\', '/')"""
    manifest_name = rf"replace(file[{len(manifests) + 1}:], '\', '/')"
    expected_name = rf"regexp_replace({manifest_name}, '/{table.name}(/[^/]*)\.json$', '\1.parquet')"
    return (
        f"read_parquet({data_glob}, {_READ_OPTIONS}, filename = '@file') "
        f"WHERE {data_name} IN (SELECT {expected_name} FROM glob({manifest_glob}))"
    )


def _build_view(lake: LakeLayout, table: Table, from_clause: str) -> str:
    """Return the statements that create the view of `table`, with its descriptions as comments."""
    columns = [column.name for column in table.columns]
    if table.allows_extra_columns:
        columns += _read_extra_columns(lake, table)
    select_list = ", ".join(map(_quote_identifier, columns))
    view = _quote_identifier(table.name)
    descriptions = {f"VIEW {view}": table.description} | {
        f"COLUMN {view}.{_quote_identifier(column.name)}": column.description for column in table.columns
    }
    comments = (f"{_COMMENT_ON} {target} IS {_quote_literal(text)};" for target, text in descriptions.items())
    return "\n".join([f"{_CREATE_VIEW} {view} AS SELECT {select_list} FROM {from_clause};", *comments])


def _read_extra_columns(lake: LakeLayout, table: Table) -> list[str]:
    names: dict[str, None] = {}
    for path in lake.list_table_files(table.name):
        try:
            names |= dict.fromkeys(pl.scan_parquet(path, glob=False).collect_schema())
        except pl.exceptions.PolarsError:
            continue  # The next run rebuilds a damaged file.
    declared = {column.name for column in table.columns}
    return [name for name in names if name not in declared]


def _quote_literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _quote_identifier(value: str) -> str:
    return '"' + value.replace('"', '""') + '"'
