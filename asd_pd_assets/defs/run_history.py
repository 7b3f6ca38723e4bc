"""Bounding the run history of the lake's own Dagster instance.

Dagster has no retention policy for runs, and deleting one leaves its log file and its check results.
So this module uses the event log's SQLite files, whose layout is private.
"""

import sqlite3
from collections import Counter
from contextlib import closing, suppress

from asd_pd_assets.defs.instance import open_instance
from asd_pd_assets.lake.layout import LakeLayout

MAX_RUN_LOG_BYTES = 100 * 10**6
_RUN_LOG_GLOB = "-".join("[0-9a-f]" * length for length in (8, 4, 4, 4, 12)) + ".db*"

# The runs with the latest event of each type, and the latest result of each check, in any partition.
_SELECT_CURRENT_RUNS = """
    SELECT run_id FROM event_logs WHERE id IN (
        SELECT max(id) FROM event_logs WHERE asset_key IS NOT NULL
        GROUP BY asset_key, partition, dagster_event_type
    )
    UNION SELECT run_id FROM asset_check_executions WHERE id IN (
        SELECT max(id) FROM asset_check_executions
        GROUP BY asset_key, check_name, partition, execution_status = 'PLANNED'
    )
"""


def prune_run_history(lake: LakeLayout) -> None:
    """Delete the finished runs that precede the newest `MAX_RUN_LOG_BYTES` of logs. The lake must be locked.

    A run is retained while it has the latest materialization, failure or check result of any partition.
    """
    log_directory = lake.dagster_home / "history" / "runs"
    # Listed before the runs, so that the log of a run that the UI starts meanwhile is not an orphan.
    log_paths = list(log_directory.glob(_RUN_LOG_GLOB))
    sizes = Counter[str]()
    for path in log_paths:
        with suppress(FileNotFoundError):  # A write-ahead log disappears when its database is closed.
            sizes[path.stem] += path.stat().st_size
    if sizes.total() <= MAX_RUN_LOG_BYTES:
        return
    with (
        open_instance(lake) as instance,
        closing(sqlite3.connect(log_directory / "index.db", timeout=30, autocommit=True)) as index,
    ):
        runs, cumulative_bytes = instance.get_runs(), 0  # Newest first.
        current_ids = {run_id for (run_id,) in index.execute(_SELECT_CURRENT_RUNS)}
        retained_ids = set()
        for run in runs:
            if cumulative_bytes < MAX_RUN_LOG_BYTES or run.run_id in current_ids or not run.is_finished:
                retained_ids.add(run.run_id)
            else:
                index.execute("DELETE FROM asset_check_executions WHERE run_id = ?", [run.run_id])
                instance.delete_run(run.run_id)
            cumulative_bytes += sizes[run.run_id]
    for path in log_paths:
        if path.stem not in retained_ids:
            with suppress(FileNotFoundError, PermissionError):  # Windows refuses while the UI reads it.
                path.unlink()
