"""Materializing the stale assets of a study as a series of Dagster runs.

A run has one partitions definition, and only the daemon's backfill handles a mix. So each stage, a set of
ready assets that share a partition range, becomes one run. A few stages run concurrently, so that the
workers have tasks while Dagster records a step.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from graphlib import TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

import dagster as dg

from asd_pd_assets.defs.checks import read_problems
from asd_pd_assets.defs.instance import LAKE_TAG, STAGE_TAG, get_lake_tag
from asd_pd_assets.defs.io_manager import ParquetIOManager
from asd_pd_assets.defs.keys import to_asset_key, to_identifier
from asd_pd_assets.defs.partitions import IMPORT_PARTITIONS, IMPORT_PARTITIONS_NAME
from asd_pd_assets.defs.progress import ProgressReporter, build_job_name, describe_assets
from asd_pd_assets.defs.run_context import RunContext
from asd_pd_assets.defs.run_result import RunResult
from asd_pd_assets.incremental.computation import get_table_name

MAX_CONCURRENT_RUNS = 3
LONG_ASSET_SECONDS = 20
PROGRESS_INTERVAL_SECONDS = 20


class PartitionRange(NamedTuple):
    partitions_def: dg.PartitionsDefinition | None
    start: str
    end: str


def materialize_stale_assets(
    run: RunContext,
    get_instance: Callable[[], dg.DagsterInstance],
    names: Collection[str],
    progress: ProgressReporter,
) -> RunResult:
    """Materialize the stale partitions of `names`, except those downstream of an error.

    Args:
        run: The context of the locked lake.
        get_instance: Returns the instance that records the runs. It is not called if nothing is stale.
        names: Node names, including all their ancestors.
        progress: Receives each stage before it starts, and the running assets during a long wait.
    """
    graph, result = run.resolver.graph, RunResult()
    sorter = TopologicalSorter(
        {name: graph.parents[name] for name in graph.topological_order if name in names}
    )
    sorter.prepare()
    queued: dict[str, list[str]] = {}  # The stale partitions of each asset whose parents are finished.
    running: dict[Future[dg.ExecuteInProcessResult], dict[str, list[str]]] = {}
    threads = ThreadPoolExecutor(MAX_CONCURRENT_RUNS)
    active_names, finished = set(filter(graph.is_active, names)), set[str]()
    run.executor.on_progress = progress.update_task_counts

    def mark_finished(finished_names: list[str]) -> None:
        sorter.done(*finished_names)
        finished.update(active_names.intersection(finished_names))

    try:
        while True:
            while ready := sorter.get_ready():
                queued |= {
                    name: list(stale) for name in ready if (stale := run.resolver.find_stale_partitions(name))
                }
                mark_finished([name for name in ready if name not in queued])
            while queued and len(running) < _get_run_limit(get_instance()):
                partition_range, stage = select_stage(run, queued, get_instance())
                progress.start_stage(stage, len(finished), len(active_names))
                future = threads.submit(_launch_stage, run, get_instance(), stage, partition_range)
                running[future] = {name: queued.pop(name) for name in stage}
            if not running:
                return result
            while not (done := wait(running, PROGRESS_INTERVAL_SECONDS, FIRST_COMPLETED).done):
                progress.report_running(list(chain(*running.values())), len(finished), len(active_names))
            for future in done:
                partitions = running.pop(future)
                succeeded = _record_stage(future.result(), list(partitions), result)
                result.computed |= {name: partitions[name] for name in succeeded}
                mark_finished(succeeded)
    except BaseException:
        run.executor.close()  # Ends the running stages while the lake is still locked.
        raise
    finally:
        threads.shutdown()


def _get_run_limit(instance: dg.DagsterInstance) -> int:
    """Return 1 for a stock instance, which cannot execute concurrent runs in one process."""
    from asd_pd_assets.defs.dagster_internals import LakeInstance

    return MAX_CONCURRENT_RUNS if isinstance(instance, LakeInstance) else 1


def select_stage(
    run: RunContext, queued: Mapping[str, Sequence[str]], instance: dg.DagsterInstance
) -> tuple[PartitionRange, list[str]]:
    """Return the next stage. Short assets come first and share a run; a long one runs alone."""
    nodes = run.resolver.graph.nodes
    short = [
        name
        for name, partitions in queued.items()
        if nodes[name].computation.cost.estimate_seconds() * len(partitions) < LONG_ASSET_SECONDS
    ]
    ranges = {
        name: _find_covering_range(run, name, queued[name], instance) for name in short or list(queued)[:1]
    }
    first_range = next(iter(ranges.values()))
    return first_range, [name for name in ranges if ranges[name] == first_range]


def _find_covering_range(
    run: RunContext, name: str, partitions: Sequence[str], instance: dg.DagsterInstance
) -> PartitionRange:
    """Return the smallest range that contains `partitions`. The step skips fresh partitions within it."""
    node, partitions_def = run.resolver.graph.nodes[name], run.definitions[name].partitions_def
    selected = []
    for dimension, keys in sorted(node.dimensions.items()):
        if partitions_def == IMPORT_PARTITIONS:
            keys = instance.get_dynamic_partitions(IMPORT_PARTITIONS_NAME)  # A range follows their order.
        values = {node.partitions[partition][dimension] for partition in partitions}
        selected.append([key for key in keys if key in values])
    start, end = ("|".join(keys[index] for keys in selected) for index in (0, -1))
    return PartitionRange(partitions_def, start, end)


def _launch_stage(
    run: RunContext, instance: dg.DagsterInstance, stage: list[str], partition_range: PartitionRange
) -> dg.ExecuteInProcessResult:
    graph, lake = run.resolver.graph, run.resolver.lake
    parents = dict.fromkeys(parent for name in stage for parent in graph.parents[name])
    tags = {STAGE_TAG: get_table_name(stage[0]), LAKE_TAG: get_lake_tag(lake)}
    if partition_range.partitions_def:
        tags["dagster/asset_partition_range_start"] = partition_range.start
        tags["dagster/asset_partition_range_end"] = partition_range.end
    job = dg.define_asset_job(build_job_name(stage), description=f"Computes {describe_assets(stage)}.")
    definitions = dg.Definitions(
        assets=[
            *(run.definitions[name] for name in stage),
            *(spec for name in parents for spec in run.definitions[name].specs),
        ],
        jobs=[job],
        resources={"lake": replace(run, prepare_step=None), "io_manager": ParquetIOManager(lake)},
    )
    return definitions.resolve_job_def(job.name).execute_in_process(
        instance=instance,
        tags=tags,
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        raise_on_error=False,
    )


def _record_stage(execution: dg.ExecuteInProcessResult, stage: list[str], result: RunResult) -> list[str]:
    """Add the errors and warnings of `execution` to `result`. Returns the assets that succeeded."""
    failed_checks = [check for check in execution.get_asset_check_evaluations() if not check.passed]
    blocked = {check.asset_key for check in failed_checks if check.severity is dg.AssetCheckSeverity.ERROR}
    # The last evaluation of a check covers all its partitions.
    for check in {(check.asset_key, check.check_name): check for check in failed_checks}.values():
        messages = result.errors if check.severity is dg.AssetCheckSeverity.ERROR else result.warnings
        messages.append(f"The check {check.check_name} failed: {read_problems(check)}")
    step_failures = {event.step_key: event.step_failure_data for event in execution.get_step_failure_events()}
    for name in stage:
        failure = step_failures.get(to_identifier(name))
        if failure and to_asset_key(name) not in blocked:
            result.errors.append(_describe_failure(name, failure))
    if not execution.success and not step_failures:
        result.errors.append(f"The run of {', '.join(stage)} was stopped.")
    succeeded = {event.step_key for event in execution.get_step_success_events()}
    return [name for name in stage if to_identifier(name) in succeeded]


def _describe_failure(name: str, failure: Any) -> str:
    if failure.user_failure_data and failure.user_failure_data.description:
        return failure.user_failure_data.description
    error = failure.error and (failure.error.cause or failure.error)
    return f"{name} failed: {error.message.strip() if error else 'unknown cause'}"
