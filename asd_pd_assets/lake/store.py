"""Reading and writing a lake: atomic partitions with their manifests, artifacts, and the write lock."""

import io
import json
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import polars as pl
from filelock import FileLock, Timeout

from asd_pd_assets.compute.hashing import hash_bytes, hash_path
from asd_pd_assets.errors import InputError, RunError
from asd_pd_assets.files import replace_file
from asd_pd_assets.lake import catalogue
from asd_pd_assets.lake.layout import LakeLayout
from asd_pd_assets.lake.manifest import AssetPartitionKey, PartitionManifest
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.schema import Table
from asd_pd_assets.lake.tables.report import REPORT
from asd_pd_assets.python_hints import add_python_hints

log = logging.getLogger(__name__)

# Earlier formats have no `incomplete_marker`.
_MIN_FORMAT_WITH_MARKER = 2


class SerializedPartition(NamedTuple):
    content: bytes  # The Parquet file.
    manifest: PartitionManifest


class Lake(LakeLayout):
    """A study's directory, with its results as Parquet tables.

    Args:
        root: The lake's directory.

    Raises:
        InputError: If `root` is a file, or a lake in a newer format than this release reads.
    """

    @add_python_hints()
    def table(self, name: str) -> pl.DataFrame:
        """Read all partitions of a table.

        Args:
            name: The table's name, such as `leaderboard`.

        Returns:
            The rows and columns that its SQL view has.

        Raises:
            InputError: If there is no table `name`, or the directory is not a lake.
            RunError: If one of its files is damaged.
        """
        if name not in get_all_tables():
            raise InputError(f"The lake has no table {name!r}. It has: {', '.join(get_all_tables())}.")
        self.require_existing()
        return concat_partitions(name, [_read_parquet(path) for path in self.list_table_files(name)])

    @add_python_hints()
    def run_query(self, sql: str) -> pl.DataFrame:
        """Run a DuckDB query in which each table of the lake is a view, as `asd-pd sql` does.

        Args:
            sql: The query.

        Returns:
            The result; a frame without columns for a statement that has none.

        Raises:
            InputError: If the directory is not a lake, it has no results yet, or the query fails.
        """
        return catalogue.run_query(self, sql)

    def read_stored_setting(self, key: str) -> Any:
        """Return the value that the dotted `key` had in the last run; None if there was no run."""
        values = self.table("study").filter(section="setting", key=key)["value"]
        return json.loads(values[0]) if len(values) else None

    def is_simulated(self) -> bool:
        """Return whether the stored results are those of the simulated study."""
        key = AssetPartitionKey("study", "")
        return self.read_valid_manifest(key) is not None and bool(self.read_partition(key)["simulated"].any())

    def read_finished_run(self, names: Iterable[str]) -> dict[str, pl.DataFrame]:
        """Return the tables `names`. Raises InputError unless all tables come from one finished run."""
        self.require_existing()
        with self.lock_for_writing() if self.is_writable() else nullcontext():
            tables = {name: self.table(name) for name in names}
            if self.incomplete_marker.exists() or self.read_format() < _MIN_FORMAT_WITH_MARKER:
                raise InputError(
                    f"The tables in {self.root} are not from one finished run: the last run was interrupted "
                    "or partial, a source was removed, or asd-pd was upgraded. Run `asd-pd run` first."
                )
        return tables

    def mark_incomplete(self) -> None:
        if not self.incomplete_marker.exists():
            replace_file(self.incomplete_marker, b"")

    def mark_complete(self) -> None:
        self.incomplete_marker.unlink(missing_ok=True)

    def read_partition(self, key: AssetPartitionKey) -> pl.DataFrame:
        return _read_parquet(self._get_data_path(key))

    def scan_partition(self, key: AssetPartitionKey) -> pl.LazyFrame:
        return pl.scan_parquet(self._get_data_path(key), glob=False)

    def read_valid_manifest(self, key: AssetPartitionKey) -> PartitionManifest | None:
        """Return the manifest of `key`; None unless the partition and its files match it."""
        manifest = self.read_manifest(key)
        if manifest is None or hash_path(self._get_data_path(key)) != manifest.content_hash:
            return None
        has_files = all(self._has_size(name, size) for name, size in manifest.file_sizes.items())
        return manifest if has_files else None

    def read_valid_manifests(self) -> dict[AssetPartitionKey, PartitionManifest | None]:
        return {key: self.read_valid_manifest(key) for key in self.iter_partition_keys()}

    def write_partition(
        self, key: AssetPartitionKey, frame: pl.DataFrame, manifest: PartitionManifest
    ) -> None:
        self.write_serialized_partition(
            key, serialize_partition(get_all_tables()[key.table], frame, manifest)
        )

    def write_serialized_partition(self, key: AssetPartitionKey, partition: SerializedPartition) -> None:
        """Store `partition` atomically."""
        table, (content, manifest) = get_all_tables()[key.table], partition
        if not table.is_stateful:
            self.mark_incomplete()
        # The manifest is written first, so that a kill never leaves a data file without one.
        self.write_manifest(key, manifest)
        if table.is_stateful:
            replace_file(self._get_backup_path(key.table), content)
        replace_file(self._get_data_path(key), content)
        if key.table == REPORT.name:  # It is downstream of every result.
            self.mark_complete()

    def read_previous_rows(self, table: str) -> pl.DataFrame:
        """Return the stateful `table` as last written; from its backup if the file is damaged."""
        key = AssetPartitionKey(table, "")
        copies = [path for path in (self._get_data_path(key), self._get_backup_path(table)) if path.exists()]
        manifest = self.read_manifest(key)
        intact_copies = [path for path in copies if manifest and hash_path(path) == manifest.content_hash]
        return concat_partitions(table, [_read_parquet(path) for path in (intact_copies or copies[::-1])[:1]])

    def save_artifact(self, content: bytes, suffix: str) -> str:
        """Store `content` under its hash. Returns its path relative to the lake."""
        name = f"models/{hash_bytes(content)}{suffix}"
        replace_file(self.root / name, content)
        return name

    def resolve_file(self, name: str) -> Path:
        """Return the path of `name`, which is relative to the lake. Verifies the hash of a stored model."""
        path = self.root / name
        if path.parent == self.root / "models" and not path.name.startswith(hash_path(path)):
            path.unlink(missing_ok=True)  # Its partition is now stale.
            raise RunError(f"The stored model {path} is missing or damaged. `asd-pd run` rebuilds it.")
        return path

    def has_rows(self, table: str) -> bool:
        manifests = (self.read_manifest(key) for key in self.iter_partition_keys() if key.table == table)
        return any(manifest and manifest.row_count for manifest in manifests)

    def iter_partition_keys(self) -> Iterator[AssetPartitionKey]:
        for table in get_all_tables():
            for path, asset in self._list_partition_files(table):
                yield AssetPartitionKey(asset, unquote(path.stem.removeprefix("part-")))

    def delete_orphaned_partitions(
        self, expected_keys: Collection[AssetPartitionKey]
    ) -> list[AssetPartitionKey]:
        """Delete the partitions that are not in `expected_keys`, and return their keys."""
        orphaned_keys = [key for key in self.iter_partition_keys() if key not in expected_keys]
        self.delete_partitions(orphaned_keys)
        return orphaned_keys

    def delete_partitions(self, keys: Iterable[AssetPartitionKey]) -> None:
        """Delete each partition and its published files. `garbage` deletes its models and tasks."""
        for key in keys:
            self.mark_incomplete()
            manifest = self.read_manifest(key)
            for name in manifest.file_sizes if manifest and key.table == REPORT.name else ():
                (self.root / "report" / Path(name).name).unlink(missing_ok=True)
            self._get_data_path(key).unlink()
            self._get_manifest_path(key).unlink()

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Hold the lake's write lock. The operating system releases it if the process is killed."""
        lock = FileLock(self.write_lock_file, is_singleton=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.warning("Another run is writing to %s. Waiting for it to finish.", self.root)
            lock.acquire(poll_interval=0.2)
        try:
            yield
        finally:
            lock.release()

    def _has_size(self, name: str, size: int) -> bool:
        path = self.root / name
        return path.is_file() and path.stat().st_size == size

    def read_manifest(self, key: AssetPartitionKey) -> PartitionManifest | None:
        try:
            return PartitionManifest.from_bytes(self._get_manifest_path(key).read_bytes())
        except FileNotFoundError, ValueError, TypeError, KeyError:
            return None

    def write_manifest(self, key: AssetPartitionKey, manifest: PartitionManifest) -> None:
        replace_file(self._get_manifest_path(key), manifest.to_bytes())

    def _get_data_path(self, key: AssetPartitionKey) -> Path:
        prefix = key.asset.rpartition("/")[0]
        return self.tables.joinpath(key.table, prefix, f"{_get_file_stem(key)}.parquet")

    def _get_manifest_path(self, key: AssetPartitionKey) -> Path:
        return self.manifests / f"{key.asset}/{_get_file_stem(key)}.json"

    def _get_backup_path(self, table: str) -> Path:
        return self.root / "spare" / f"{table}.parquet"


LakeLike = Lake | Path | str


def to_lake(lake: LakeLike) -> Lake:
    return lake if isinstance(lake, Lake) else Lake(lake)


def serialize_partition(
    table: Table, frame: pl.DataFrame, manifest: PartitionManifest
) -> SerializedPartition:
    """Return `frame` as Parquet, with its hash and row count in `manifest`. Rejects a duplicate key."""
    table.require_unique_key(frame)
    frame.rechunk().write_parquet(buffer := io.BytesIO())
    content = buffer.getvalue()
    return SerializedPartition(
        content, replace(manifest, content_hash=hash_bytes(content), row_count=frame.height)
    )


def concat_partitions(table: str, frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([get_all_tables()[table].create_empty_frame(), *frames], how="diagonal_relaxed")


def _get_file_stem(key: AssetPartitionKey) -> str:
    return f"part-{quote(key.partition, safe='')}"


def _read_parquet(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise RunError(f"{path} is damaged ({error}). `asd-pd run` rebuilds it.") from None
