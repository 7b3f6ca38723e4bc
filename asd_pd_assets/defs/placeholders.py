"""Showing a model without results as missing, with its status, and not as materialized.

Its steps must succeed and materialize placeholders, or Dagster would skip every asset downstream.
"""

from collections.abc import Callable

import dagster as dg

from asd_pd_assets.defs.instance import is_lake_instance
from asd_pd_assets.defs.keys import to_asset_key
from asd_pd_assets.incremental.graph import AssetNode
from asd_pd_assets.incremental.staleness import StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey, ModelStatus, PartitionManifest


def find_placeholder_status(
    node: AssetNode, get_manifest: Callable[[AssetPartitionKey], PartitionManifest | None]
) -> ModelStatus | None:
    """Return the status of a placeholder of `node`; None if it has none, or any partition has results."""
    status = None
    for partition in node.partitions:
        if manifest := get_manifest(AssetPartitionKey(node.name, partition)):
            if manifest.row_count and not manifest.model_status:
                return None
            status = status or manifest.model_status
    return status


def retract_placeholders(
    instance: dg.DagsterInstance, resolver: StalenessResolver, *, ends_backfill: bool = False
) -> None:
    """Replace the materializations of each asset that has only placeholders with an observation.

    A backfill waits for these materializations, so during one they stay, unless `ends_backfill` is set.
    """
    has_backfill = any(backfill.status.value == "REQUESTED" for backfill in instance.get_backfills(limit=10))
    if not is_lake_instance(instance, resolver.lake) or (has_backfill and not ends_backfill):
        return
    statuses = {
        to_asset_key(key): status
        for node in resolver.graph.nodes.values()
        if (status := find_placeholder_status(node, resolver.get_manifest))
        for key in node.keys
    }
    for record in instance.get_asset_records(list(statuses)) if statuses else ():
        if record.asset_entry.last_materialization:
            key = record.asset_entry.asset_key
            instance.wipe_assets([key])
            instance.report_runless_asset_event(dg.AssetObservation(key, metadata=statuses[key]._asdict()))
