"""Every use of Dagster's private API, each with its reason. pyproject.toml pins Dagster because of these.

This module loads SQLAlchemy and Alembic, which a run with no stale partition must not wait for.
"""

import logging
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import dagster as dg
import sqlalchemy
import yaml
from dagster._core.definitions.data_version import DATA_VERSION_TAG
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import create_db_conn_string
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage
from dagster._serdes import ConfigurableClassData
from filelock import FileLock

from asd_pd_assets.defs.metadata import DATA_VERSION_METADATA_KEY

MAX_OPEN_SHARDS = 6
BUSY_TIMEOUT_SECONDS = 30
_INDEX_SHARD = "index"
# They are almost half of all events, and say only that an input was loaded and is of the type `Any`.
_OMITTED_EVENT_TYPES = (dg.DagsterEventType.LOADED_INPUT, dg.DagsterEventType.STEP_INPUT)


class LakeInstance(dg.DagsterInstance):
    """An instance that supports concurrent runs in one process, and a data version per partition."""

    # `instance_class` in dagster.yaml requires these two methods.
    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, ConfigurableClassData | None]:
        """Select `PooledStorage` here, since dagster.yaml would have to give its absolute directory."""
        storage = ConfigurableClassData(__name__, PooledStorage.__name__, yaml.dump({"base_dir": base_dir}))
        return {**InstanceRef.config_defaults(base_dir), "storage": storage}

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    def handle_new_event(self, event: dg.EventLogEntry, **options: Any) -> None:
        """Tag a materialization with its partition's data version. Dagster has one version per output."""
        if event.dagster_event_type in _OMITTED_EVENT_TYPES:
            return
        materialization = event.asset_materialization
        if materialization and (version := materialization.metadata.get(DATA_VERSION_METADATA_KEY)):
            materialization.tags[DATA_VERSION_TAG] = version.value  # type: ignore[index]
        super().handle_new_event(event, **options)

    def get_yaml_python_handlers(self) -> Sequence[logging.Handler]:
        """Configure logging once. Dagster does so per run, which deadlocks with a run that is logging."""
        return self._yaml_python_handlers

    @cached_property
    def _yaml_python_handlers(self) -> Sequence[logging.Handler]:
        return super().get_yaml_python_handlers()

    @cached_property
    def compute_log_manager(self) -> NoOpComputeLogManager:
        """Capture no output. Capturing redirects that of the whole process, which concurrent runs share."""
        manager = NoOpComputeLogManager()
        manager.register_instance(self)
        return manager


class PooledStorage(DagsterSqliteStorage):
    """Dagster's SQLite storage with persistent connections. The files and their format are unchanged.

    The base classes open a database and compile their SQL for every statement, and load all of Alembic's
    migrations for every database: most of the time of a small run.
    """

    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        history, schedules = Path(base_dir, "history"), Path(base_dir, "schedules")
        if not ((history / "runs.db").exists() and (schedules / "schedules.db").exists()):
            DagsterSqliteStorage.from_local(base_dir).dispose()  # Creates the databases.
        self.base_dir, self._inst_data = base_dir, inst_data
        self._run_storage = _PooledRunStorage(create_db_conn_string(str(history), "runs"))
        self._event_log_storage = _PooledEventLogStorage(str(history / "runs"))
        self._schedule_storage = SqliteScheduleStorage(create_db_conn_string(str(schedules), "schedules"))
        super(DagsterSqliteStorage, self).__init__()

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)


class _PooledRunStorage(SqliteRunStorage):
    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        return _create_engine(self._conn_string)

    @contextmanager
    def connect(self) -> Iterator[sqlalchemy.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()
        super().dispose()


class _PooledEventLogStorage(SqliteEventLogStorage):
    """One database, or shard, per run, and an index shard of all asset events."""

    def __init__(self, base_dir: str) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        super().__init__(base_dir)
        # The base class inspects the schema for every event. Only `dagster instance migrate` changes it.
        for name in ("has_table", "has_asset_key_col", "has_secondary_index"):
            setattr(self, name, cache(getattr(self, name)))
        self._has_index_columns: bool | None = None

    def _has_asset_key_index_cols_on_connection(self, conn: sqlalchemy.Connection) -> bool:
        if self._has_index_columns is None:
            self._has_index_columns = super()._has_asset_key_index_cols_on_connection(conn)
        return self._has_index_columns

    def store_event(self, event: dg.EventLogEntry) -> None:
        super().store_event(event)
        # The UI follows a run by watching this file, but the event is only in the write-ahead log.
        os.utime(self.path_for_shard(event.run_id))

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            # Reinserting the engine keeps the dictionary in least-recently-used order.
            engine = self._engines.pop(shard) if shard in self._engines else self._open_shard(shard)
            self._engines[shard] = engine
            if len(self._engines) > MAX_OPEN_SHARDS:
                self._engines.pop(next(iter(self._engines))).dispose()
            with engine.begin() as connection:
                yield connection

    def _open_shard(self, shard: str) -> sqlalchemy.Engine:
        if shard != _INDEX_SHARD:
            with FileLock(Path(self._base_dir).parent / ".shards.lock"), self._open_file(shard) as connection:
                if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    connection.executescript(self._shard_script)
        return _create_engine(self.conn_string_for_shard(shard))

    @cached_property
    def _shard_script(self) -> str:
        """The SQL that gives an empty database the schema and the Alembic revision of the index shard."""
        with self._open_file(_INDEX_SHARD) as index:
            rows = index.execute(
                "SELECT sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*' UNION ALL "
                "SELECT printf('INSERT INTO alembic_version VALUES (%Q)', version_num) FROM alembic_version"
            ).fetchall()
        statements = ["PRAGMA journal_mode = WAL", "BEGIN", *(sql for (sql,) in rows), "COMMIT"]
        return ";\n".join(statements)

    def _open_file(self, shard: str) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path_for_shard(shard), timeout=BUSY_TIMEOUT_SECONDS))

    def dispose(self) -> None:
        for engine in self._engines.values():
            engine.dispose()
        super().dispose()


def _create_engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": BUSY_TIMEOUT_SECONDS}, max_overflow=-1)
    # With a write-ahead log, a power failure may lose the last events but cannot corrupt the database.
    sqlalchemy.event.listen(
        engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL")
    )
    return engine


def load_instance(home: Path, settings: dict[str, Any]) -> dg.DagsterInstance:
    """Open the instance in the directory `home`, with `settings` in place of those in its dagster.yaml.

    The public `from_config` takes no overrides, and reads the path as a glob, so it ignores a dagster.yaml
    under a directory name with brackets.
    """
    return dg.DagsterInstance.local_temp(str(home), overrides=settings)


def reload_input_versions(context: dg.AssetExecutionContext) -> None:
    """Read the data versions of a step's inputs again. Dagster reads them once, before the step starts."""
    context.get_step_execution_context().fetch_external_input_asset_version_info()
