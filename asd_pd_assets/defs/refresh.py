"""Updating a lake: what `asd-pd run`, the schedule and `refresh_all` do.

Dagster takes longer to load than an unchanged run takes in all, so the functions that need it import it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from asd_pd_assets.compute.code_version import require_unchanged_package
from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.compute.memo import use_memo_file
from asd_pd_assets.defs.progress import ProgressReporter
from asd_pd_assets.defs.run_result import RunResult
from asd_pd_assets.defs.up_to_date import hash_run_inputs, is_up_to_date, record_up_to_date
from asd_pd_assets.errors import InputError, RunError
from asd_pd_assets.incremental.staleness import RunOptions, StalenessResolver
from asd_pd_assets.lake.catalogue import update_warehouse
from asd_pd_assets.lake.garbage import delete_unreferenced_files, evict_cached_tasks
from asd_pd_assets.lake.simulated import delete_simulated_study
from asd_pd_assets.lake.store import Lake, LakeLike, to_lake
from asd_pd_assets.lake.tables.report import REPORT
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.study.file import create_lake, load_study

if TYPE_CHECKING:
    import dagster as dg

    from asd_pd_assets.defs.run_context import RunContext


@add_python_hints()
def refresh(
    lake: LakeLike,
    *,
    models: Sequence[str] | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    force: bool = False,
    assets: Sequence[str] | None = None,
    on_stage: Callable[[list[str]], None] = lambda assets: None,
    on_progress: Callable[[int, int], None] = lambda finished, submitted: None,
    on_log: Callable[[str], None] = lambda line: None,
) -> RunResult:
    """Recompute the stale partitions of a lake, as `asd-pd run` does.

    Args:
        lake: The lake or its directory. It is created if it does not exist.
        models: The only models to train, besides the controls. Default: all models of the study.
        cluster: The address of a Dask scheduler. Default: worker processes on this machine.
        workers: The number of local worker processes. Default: one per core.
        device: The GPUs for neural networks: `auto` (all usable ones, or else the CPU), `cpu`, `cuda`
            (an error without one), or indices as in `cuda:0,2`.
        force: Whether to recompute fresh partitions and cached fits too.
        assets: The keys of the only assets to update, together with their ancestors. Default: all.
        on_stage: Called with the asset keys of each Dagster run before it starts.
        on_progress: Called with the counts of finished and of submitted tasks.
        on_log: Called with each line of progress, as `asd-pd run` logs it. `print` shows them.

    Returns:
        The recomputed partitions, the warnings of checks, and the failures of models, which raise nothing.

    Raises:
        InputError: If the study or an argument is invalid.
        RunError: If an asset or a blocking check failed. All assets that do not depend on it are updated.
    """
    options = RunOptions(None if models is None else tuple(models), force)
    lake = to_lake(lake)
    with _lock_lake(lake, options, cluster, workers, device) as executor:
        if assets is None and lake.up_to_date_file.exists():
            with use_memo_file(lake.memo_file, prune=False):
                if is_up_to_date(lake, load_study(lake.root), replace(options, has_gpu=executor.has_gpu)):
                    update_warehouse(lake)
                    return RunResult()
        with _prepare_run(lake, options, executor) as run:
            return refresh_assets(run, assets, progress=ProgressReporter(on_stage, on_progress, on_log))


@contextmanager
def open_run_context(
    lake: Lake,
    options: RunOptions,
    *,
    cluster: str | None = None,
    workers: int | None = None,
    device: str = "auto",
) -> Iterator[RunContext]:
    """Lock `lake`, load its study and open the executor. The warehouse is updated on exit."""
    with (
        _lock_lake(lake, options, cluster, workers, device) as executor,
        _prepare_run(lake, options, executor) as run,
    ):
        yield run


@contextmanager
def _lock_lake(
    lake: Lake, options: RunOptions, cluster: str | None, workers: int | None, device: str
) -> Iterator[Executor]:
    require_unchanged_package()
    # All validation precedes `create_lake`, so that a rejected command creates no lake.
    lake.require_usable_root()
    if not lake.exists():
        from asd_pd_assets.defs.asset_graph import StudyAssets

        StalenessResolver(StudyAssets(load_study(lake.root)).graph, lake, options)
    with Executor(
        lake.cache, cluster=cluster, workers=workers, device=device, force=options.force
    ) as executor:
        create_lake(lake.root)
        with lake.lock_for_writing():
            yield executor


@contextmanager
def _prepare_run(lake: Lake, options: RunOptions, executor: Executor) -> Iterator[RunContext]:
    from asd_pd_assets.defs.asset_graph import StudyAssets
    from asd_pd_assets.defs.removal import purge_removed_sources
    from asd_pd_assets.defs.run_context import RunContext
    from asd_pd_assets.sources.inbox import unregister_deleted_files
    from asd_pd_assets.sources.simulated.files import write_sources

    with use_memo_file(lake.memo_file):
        unregister_deleted_files(lake)
        study = load_study(lake.root)
        assets = StudyAssets(study)
        resolver = StalenessResolver(assets.graph, lake, replace(options, has_gpu=executor.has_gpu))
        lake.create_run_directories()
        purge_removed_sources(lake, study)
        if study.simulated:
            write_sources(lake)
        else:
            delete_simulated_study(lake, study.source_paths.values())
        update_warehouse(lake)
        try:
            yield RunContext(assets.definitions, resolver, executor)
        finally:
            executor.close()  # No worker may write to the cache after the lake is unlocked.
            update_warehouse(lake)
        if executor.has_tasks:
            evict_cached_tasks(lake)


def refresh_assets(
    run: RunContext,
    keys: Sequence[str] | None,
    *,
    instance: dg.DagsterInstance | None = None,
    progress: ProgressReporter | None = None,
) -> RunResult:
    """Update the assets `keys` (None for all) and their ancestors, in `instance` or the lake's own."""
    from asd_pd_assets.defs.instance import (
        close_killed_runs,
        open_instance,
        sync_imports,
        wipe_removed_assets,
    )
    from asd_pd_assets.defs.launcher import materialize_stale_assets
    from asd_pd_assets.defs.placeholders import retract_placeholders
    from asd_pd_assets.defs.run_history import prune_run_history
    from asd_pd_assets.defs.source_events import report_source_versions

    graph, lake = run.resolver.graph, run.resolver.lake
    if unknown := [key for key in keys or () if key not in graph.nodes_by_key]:
        raise InputError(f"assets takes keys such as 'screening/leaderboard', but got {unknown[0]!r}.")
    names = graph.nodes if keys is None else graph.add_ancestors(graph.nodes_by_key[key].name for key in keys)
    input_hash = hash_run_inputs(lake, graph.study, run.resolver.options) if keys is None else None
    with ExitStack() as stack:
        # Opening the instance is slow, so a run with no stale partition never does.
        @cache
        def get_instance() -> dg.DagsterInstance:
            opened = instance or stack.enter_context(open_instance(lake))
            close_killed_runs(opened, lake)
            sync_imports(opened, lake, [source.name for source in graph.study.imports])
            wipe_removed_assets(opened, lake, graph)
            report_source_versions(opened, graph.study)
            return opened

        deleted = lake.delete_orphaned_partitions(graph.list_active_partitions())
        result = materialize_stale_assets(run, get_instance, names, progress or ProgressReporter())
        # A run of the UI passes its instance, and retracts them when it ends.
        if result.computed and instance is None:
            retract_placeholders(get_instance(), run.resolver)
    if deleted or result.computed:
        delete_unreferenced_files(lake)
        prune_run_history(lake)
    if result.errors:
        raise RunError("\n".join(dict.fromkeys(result.errors)))
    if REPORT.name in names:
        lake.mark_complete()
    result.failures = run.resolver.list_model_failures()
    if input_hash:
        record_up_to_date(run.resolver, input_hash)
    return result
