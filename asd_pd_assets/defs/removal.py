"""Removing a source from the study, and deleting all that the lake derived from it."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

import dagster as dg
import polars as pl

from asd_pd_assets.defs.instance import close_killed_runs, has_instance, open_instance
from asd_pd_assets.defs.keys import to_asset_key
from asd_pd_assets.errors import RunError
from asd_pd_assets.incremental.graph import ROOT_KEY
from asd_pd_assets.lake.garbage import delete_unreferenced_files, delete_unreferenced_tasks
from asd_pd_assets.lake.manifest import AssetPartitionKey, PartitionManifest
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.benchmarks import BENCHMARKS, Benchmark
from asd_pd_assets.study.file import read_study, unregister_source
from asd_pd_assets.study.study import Study

_STUDY = AssetPartitionKey(ROOT_KEY, "")


def remove_source(lake: Path | str, name: str) -> None:
    """Remove the source `name` from the study and purge its data. Its file and `history` are retained."""
    store = Lake(lake)
    store.require_existing()
    with store.lock_for_writing():
        unregister_source(store.root, name)
        purge_removed_sources(store, read_study(store.root))


def purge_removed_sources(lake: Lake, study: Study) -> None:
    """Delete the partitions, models, cached fits and Dagster events of sources that `study` no longer has.

    The stored `study` partition lists the sources, and is updated last, so an interrupted purge is repeated.
    """
    if lake.read_valid_manifest(_STUDY) is None or lake.is_simulated():
        return
    current = () if study.simulated else study.source_paths
    stored, is_source = lake.read_partition(_STUDY), pl.col("section") == "source"
    removed = set(stored.filter(is_source)["key"]).difference(current)
    if not removed:
        return
    affected = {name: _find_affected_keys(lake, benchmark, removed) for name, benchmark in BENCHMARKS.items()}
    derived = [key for key in lake.iter_partition_keys() if _is_derived(key, affected)]
    # The tables that `affected` was read from are deleted after the others, for the same reason.
    source_tables = {table for benchmark in BENCHMARKS.values() for table in benchmark.source_tables}
    if has_instance(lake):
        _purge_events(lake, derived)
    lake.delete_partitions(sorted(derived, key=lambda key: key.table in source_tables))
    delete_unreferenced_files(lake)
    delete_unreferenced_tasks(lake)
    lake.memo_file.unlink(missing_ok=True)
    lake.write_partition(
        _STUDY, stored.filter(~(is_source & pl.col("key").is_in(removed))), PartitionManifest(fingerprint={})
    )


def _find_affected_keys(lake: Lake, benchmark: Benchmark, sources: set[str]) -> set[str] | None:
    """Return the cohorts, tasks or imports of `benchmark` that contain `sources`; None stands for all."""
    if benchmark.is_external:
        prefix = f"{benchmark.name}/"
        return sources & {key.partition for key in lake.iter_partition_keys() if key.asset.startswith(prefix)}
    try:
        rows = pl.concat(
            lake.table(name).select("source", benchmark.dimension) for name in benchmark.source_tables
        )
    except RunError:  # A damaged table cannot show that the source is absent.
        return None
    return set(rows.filter(pl.col("source").is_in(list(sources)))[benchmark.dimension])


def _is_derived(key: AssetPartitionKey, affected: dict[str, set[str] | None]) -> bool:
    benchmark, separator, _ = key.asset.partition("/")
    if not separator:
        return key != _STUDY and not get_all_tables()[key.table].is_stateful
    values = affected.get(benchmark, set())
    if values is None:
        return True
    return bool(values) and (not key.partition or not values.isdisjoint(key.partition.split("|")))


def _purge_events(lake: Lake, derived: Collection[AssetPartitionKey]) -> None:
    """Delete the runs whose previews, checks and logs may quote `derived`, from the lake's own instance."""
    retained = set(lake.iter_partition_keys()).difference(derived)
    retained_keys = {to_asset_key(key.asset) for key in retained}
    derived_keys = {to_asset_key(key.asset) for key in derived}
    with open_instance(lake) as instance:
        close_killed_runs(instance, lake)
        for run in instance.get_runs():
            keys = _get_planned_keys(instance, run.run_id)
            if run.is_finished and (not keys or keys & derived_keys or keys - retained_keys):
                instance.delete_run(run.run_id)
        instance.wipe_assets(
            [key for key in instance.all_asset_keys() if key in derived_keys or key not in retained_keys]
        )
        _report_missing_materializations(instance, retained)
    # SQLite leaves deleted rows in its free pages and its write-ahead log.
    for path in (lake.dagster_home / "history").rglob("*.db"):
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


def _get_planned_keys(instance: dg.DagsterInstance, run_id: str) -> set[dg.AssetKey]:
    records = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    return {record.asset_key for record in records.records if record.asset_key}


def _report_missing_materializations(
    instance: dg.DagsterInstance, keys: Collection[AssetPartitionKey]
) -> None:
    """Report the partitions `keys` whose run was deleted, so that the UI does not show them as missing."""
    for asset in sorted({key.asset for key in keys}):
        asset_key = to_asset_key(asset)
        reported = instance.get_materialized_partitions(asset_key)
        if instance.fetch_materializations(asset_key, limit=1).records:
            reported.add("")
        for partition in {key.partition for key in keys if key.asset == asset} - reported:
            instance.report_runless_asset_event(
                dg.AssetMaterialization(asset_key, partition=partition or None)
            )
