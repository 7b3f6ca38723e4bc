"""The resources of runs that the UI, the schedule or the sensor starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from asd_pd_assets.defs.dagster_internals import reload_input_versions
from asd_pd_assets.defs.instance import is_lake_instance
from asd_pd_assets.defs.io_manager import ParquetIOManager
from asd_pd_assets.defs.launchpad import ExecutorResource, to_launchpad_message
from asd_pd_assets.defs.placeholders import retract_placeholders
from asd_pd_assets.defs.refresh import open_run_context, refresh_assets
from asd_pd_assets.defs.run_context import RunContext
from asd_pd_assets.defs.run_liveness import acquire_run_lock
from asd_pd_assets.errors import InputError, RunError
from asd_pd_assets.incremental.staleness import RunOptions
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables.report import REPORT


def build_resources(root: Path) -> dict[str, Any]:
    @dg.resource(required_resource_keys={"executor"}, description="The lake, locked for the run.")
    @contextmanager
    def lock_lake(context: dg.InitResourceContext) -> Iterator[RunContext]:
        executor: ExecutorResource = context.resources.executor
        options = RunOptions(tuple(executor.models) or None, force=executor.force)
        lake = Lake(root)
        assert context.instance and context.run, "only a run initializes this resource"
        acquire_run_lock(context.instance, lake, context.run.run_id)
        try:
            with open_run_context(
                lake, options, cluster=executor.cluster, workers=executor.workers, device=executor.device
            ) as run:
                run = replace(run, render_figures=not is_lake_instance(context.instance, lake))
                unforced_run = replace(run, resolver=run.resolver.copy_without_force())
                yield replace(run, prepare_step=partial(_refresh_unselected_parents, unforced_run))
                has_report = dg.AssetKey(REPORT.name) in (context.run.asset_selection or ())
                retract_placeholders(context.instance, run.resolver, ends_backfill=has_report)
        except (InputError, RunError) as error:
            message = to_launchpad_message(str(error))
            if context.log:
                context.log.error(message)  # Dagster's own event shows it only below a stack trace.
            raise dg.Failure(message) from None

    return {"lake": lock_lake, "executor": ExecutorResource(), "io_manager": ParquetIOManager(Lake(root))}


def _refresh_unselected_parents(run: RunContext, context: dg.AssetExecutionContext, name: str) -> None:
    """Update the parents of the asset `name` that its Dagster run omits. Stale inputs give wrong results."""
    graph = run.resolver.graph
    if context.run.asset_selection:
        selected = {graph.nodes_by_key[key.to_user_string()].name for key in context.run.asset_selection}
        parents = [parent for parent in graph.parents[name] if parent not in selected]
        if parents and refresh_assets(run, parents, instance=context.instance).computed:
            reload_input_versions(context)
