"""Listing what a run would recompute."""

from collections.abc import Sequence

import loky
import polars as pl

from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.compute.memo import use_memo_file
from asd_pd_assets.defs.up_to_date import is_up_to_date
from asd_pd_assets.errors import InputError
from asd_pd_assets.incremental.plan import PLAN_SCHEMA, build_plan
from asd_pd_assets.incremental.staleness import RunOptions, StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.study.file import load_study
from asd_pd_assets.study.study import Study

_ROWS = AssetPartitionKey("screening/screening_rows", "")


@add_python_hints()
def plan_run(
    lake: LakeLike,
    *,
    models: Sequence[str] | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    force: bool = False,
) -> pl.DataFrame:
    """Return what `refresh` would recompute, as `asd-pd run --dry-run` does. Nothing is written.

    Args:
        lake: The lake or its directory.
        models: The only models to train. Default: all.
        cluster: The address of a Dask scheduler. Whether its workers have a GPU decides if `bdhpd` runs.
        workers: The number of worker processes that the time estimate assumes. Default: one per core.
        device: The GPUs that the run may use, as for `refresh`.
        force: Whether up-to-date partitions would be recomputed too.

    Returns:
        One row per asset that would or may run, with its partition count, reason and estimated seconds.

    Raises:
        InputError: If the study is invalid, or `models` has an unknown name.
        RunError: If `cluster` is unreachable, or `device` needs a GPU that no worker has.
    """
    lake = to_lake(lake)
    with (
        Executor(lake.cache, cluster=cluster, device=device) as executor,
        use_memo_file(lake.memo_file, update=False),
    ):
        options = RunOptions(None if models is None else tuple(models), force, executor.has_gpu)
        study = load_study(lake.root)
        if is_up_to_date(lake, study, options):
            return pl.DataFrame(schema=PLAN_SCHEMA)
        from asd_pd_assets.defs.asset_graph import StudyAssets  # Loads Dagster.

        resolver = StalenessResolver(StudyAssets(study).graph, lake, options)
        return build_plan(resolver, workers or loky.cpu_count(), _count_records(study, resolver))


def _count_records(study: Study, resolver: StalenessResolver) -> dict[str, int]:
    """Return the valid rows of each screening cohort; nothing if the sources cannot be read yet."""
    from asd_pd_assets.screening.data.records import read_rows

    if not study.screening.sources:
        return {}
    try:
        if resolver.find_stale_partitions(_ROWS.asset):
            rows = read_rows(study.screening.data)
        else:
            rows = resolver.lake.read_partition(_ROWS)
    except InputError:  # The run reports it, or first writes the simulated study's files.
        return {}
    cohorts = rows.filter(pl.col("problem").is_null())["cohort"]
    return {name: int((cohorts == name).sum()) for name in study.screening.cohorts}
