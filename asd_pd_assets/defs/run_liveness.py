"""Closing the runs whose process was killed. Dagster leaves them `STARTED`, holding their concurrency slot.

A launched run holds a file lock until its process exits. The operating system releases it however the
process ends, so no timeout or process id decides whether a run is alive.
"""

from contextlib import suppress
from pathlib import Path

import dagster as dg
from filelock import BaseFileLock, FileLock, Timeout

from asd_pd_assets.defs.instance import STAGE_TAG, close_killed_runs, is_lake_instance
from asd_pd_assets.lake.layout import LakeLayout

_IN_PROGRESS = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
# A run's last event follows the teardown of its resources, so these are never released.
_held_locks: list[BaseFileLock] = []


def acquire_run_lock(instance: dg.DagsterInstance, lake: LakeLayout, run_id: str) -> None:
    """Mark the run `run_id` as alive until this process exits. Only the lake's own instance is monitored."""
    if is_lake_instance(instance, lake):
        lock = FileLock(_get_lock_directory(lake) / f"{run_id}.lock", thread_local=False)
        lock.acquire()
        _held_locks.append(lock)
        # The lock file exists before it is locked, so it cannot itself show that the run has started.
        Path(lock.lock_file).with_suffix(".started").touch()


def close_dead_runs(instance: dg.DagsterInstance, lake: LakeLayout, *, include_starting: bool) -> None:
    """Mark the unfinished runs that have no process as failed.

    Args:
        instance: The lake's own instance.
        lake: The lake.
        include_starting: Whether runs that have not yet acquired their lock are dead too, because the code
            server that launched them is gone.
    """
    runs = instance.get_runs(dg.RunsFilter(statuses=_IN_PROGRESS))
    if any(STAGE_TAG in run.tags for run in runs):
        with suppress(Timeout), FileLock(lake.write_lock_file, timeout=0):
            close_killed_runs(instance, lake)
    run_ids = {path.stem for path in _get_lock_directory(lake).glob("*.started")}
    if include_starting:
        run_ids |= {run.run_id for run in runs if STAGE_TAG not in run.tags}
    for run_id in run_ids:
        lock_path = _get_lock_directory(lake) / f"{run_id}.lock"
        with suppress(Timeout), FileLock(lock_path, timeout=0):
            run = instance.get_run_by_id(run_id)
            if run and not run.is_finished:
                instance.report_run_failed(run, "The process was killed.")
            lock_path.with_suffix(".started").unlink(missing_ok=True)
            lock_path.unlink()


def _get_lock_directory(lake: LakeLayout) -> Path:
    return lake.dagster_home / "run_locks"
