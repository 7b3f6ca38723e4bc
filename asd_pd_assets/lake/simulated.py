"""The lake's `simulated` directory, and the deletion of the simulated study's sources and results."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from asd_pd_assets.lake.garbage import delete_unreferenced_files, delete_unreferenced_tasks
from asd_pd_assets.lake.managed_directory import ManagedDirectory
from asd_pd_assets.lake.manifest import AssetPartitionKey, PartitionManifest
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake


def get_simulated_directory(lake: Lake) -> ManagedDirectory:
    return ManagedDirectory(lake.simulated, "simulated")


def delete_simulated_study(lake: Lake, source_paths: Collection[Path]) -> None:
    """Delete the simulated results and sources, if any. Sources stay if one is among `source_paths`."""
    directory = get_simulated_directory(lake)
    if not directory.manifest_path.exists():
        return
    with lake.lock_for_writing():
        stateful_keys = [
            AssetPartitionKey(name, "") for name, table in get_all_tables().items() if table.is_stateful
        ]
        lake.delete_orphaned_partitions(stateful_keys)
        for key in stateful_keys:
            real_rows = lake.read_previous_rows(key.table).filter(~pl.col("simulated"))
            lake.write_partition(key, real_rows, PartitionManifest(fingerprint={}))
        delete_unreferenced_files(lake)
        delete_unreferenced_tasks(lake)
        # The manifest is deleted last, so that an interrupted call is repeated.
        generated_paths = [directory.root / path for path in directory.read_manifest()]
        if any(path.is_relative_to(source) for path in generated_paths for source in source_paths):
            directory.delete_manifest()
        else:
            directory.delete_files()
