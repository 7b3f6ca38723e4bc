"""The plan of a run: which assets would be recomputed, for what reason, and for about how long."""

from collections.abc import Collection, Mapping

import polars as pl

from asd_pd_assets.compute.cost import TYPICAL_RECORD_COUNT
from asd_pd_assets.incremental.staleness import StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey
from asd_pd_assets.study.benchmarks import SCREENING

STEP_OVERHEAD_SECONDS = 0.3  # Dagster's time to start a step and record it.
_RECORDS_KEY = "screening/screening_records"
PLAN_SCHEMA = {"asset": pl.String, "partitions": pl.Int64, "why": pl.String, "seconds": pl.Float64}


def build_plan(
    resolver: StalenessResolver, worker_count: int, record_counts: Mapping[str, int] = {}
) -> pl.DataFrame:
    """Return one row per asset that is stale or downstream of a stale one, in topological order.

    The plan is an upper bound: a partition that is recomputed to the same bytes invalidates no other.
    `record_counts` gives the size of each screening cohort, for partitions that were not yet measured.
    """
    rows = []
    for name, reasons in find_planned_partitions(resolver).items():
        cpu_seconds = _estimate_cpu_seconds(resolver, name, reasons, record_counts)
        seconds = STEP_OVERHEAD_SECONDS + cpu_seconds / worker_count
        rows.append((name, len(reasons), "; ".join(dict.fromkeys(reasons.values())), round(seconds, 1)))
    return pl.DataFrame(rows, PLAN_SCHEMA, orient="row")


def find_planned_partitions(resolver: StalenessResolver) -> dict[str, dict[str, str]]:
    """Return, by node name and then by partition, the reason for each partition of the plan."""
    graph, planned = resolver.graph, {}
    affected: set[AssetPartitionKey] = set()
    for name in filter(graph.is_active, graph.topological_order):
        node = graph.nodes[name]
        reasons = {
            key: reason for key in node.partitions if (reason := _find_reason(resolver, name, key, affected))
        }
        if reasons:
            affected.update(AssetPartitionKey(key, partition) for key in node.keys for partition in reasons)
            planned[name] = reasons
    return planned


def _find_reason(
    resolver: StalenessResolver, name: str, partition: str, affected: set[AssetPartitionKey]
) -> str | None:
    if stale := resolver.check_partition(name, partition):
        return stale.reason
    if resolver.get_exclusion_status(name):
        return None
    inputs = resolver.graph.get_upstream_partitions(name, partition).values()
    return next((f"if {key.asset} changes" for keys in inputs for key in keys if key in affected), None)


def _estimate_cpu_seconds(
    resolver: StalenessResolver, name: str, partitions: Collection[str], record_counts: Mapping[str, int]
) -> float:
    """Sum the partitions' last measured durations, scaled to their cohort's size, or else their estimates."""
    if resolver.get_model_status(name):
        return 0
    node, seconds = resolver.graph.nodes[name], 0.0
    cost = node.computation.cost
    for partition in partitions:
        cohort = node.partitions[partition].get(SCREENING.dimension, "")
        record_count = record_counts.get(cohort, TYPICAL_RECORD_COUNT)
        estimate = cost.estimate_seconds(record_count) if record_count else 0
        manifest = resolver.lake.read_manifest(AssetPartitionKey(name, partition))
        if manifest and not manifest.model_status:
            records = resolver.lake.read_manifest(AssetPartitionKey(_RECORDS_KEY, cohort))
            previous_count = records.row_count if records and cohort in record_counts else record_count
            if previous_count == record_count:
                estimate = manifest.duration_seconds
            elif previous_count and estimate:
                estimate *= manifest.duration_seconds / cost.estimate_seconds(previous_count)
        seconds += estimate
    return seconds
