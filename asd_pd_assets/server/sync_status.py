"""The run plan as the source of the UI's "Unsynced" tags.

Dagster's own status ignores assets further downstream, and partitioned assets in the graph. It also marks
the children of every asset whose data changed, even where they are fresh.
"""

import json
import subprocess
import sys
import threading
from pathlib import Path

import dagster as dg

from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.compute.memo import use_memo_file
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.incremental.plan import find_planned_partitions
from asd_pd_assets.incremental.staleness import RunOptions, StalenessResolver
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import load_study

# The reason for each partition that a run would recompute, by asset key and then by partition.
Plan = dict[str, dict[str, str]]


class PlanCache:
    """The plan of a lake. It is recomputed after a reload of the definitions, and after each run."""

    def __init__(self, lake: Lake, instance: dg.DagsterInstance) -> None:
        self._lake, self._instance = lake, instance
        self._lock = threading.Lock()
        self._load_time: float | None = None
        self._event_id: int | None = None
        self._plan: Plan = {}
        self._error: str | None = None

    def list_reasons(self, key: str, partition: str | None) -> list[str]:
        """Return why `partition` of the asset `key` is out of date. None stands for any partition."""
        if self._error:
            return [f"cannot be checked ({self._error})"]
        reasons = [reason for name, reason in self._plan.get(key, {}).items() if partition in (None, name)]
        return [f"would be recomputed ({reason})" for reason in dict.fromkeys(reasons)]

    def update(self, load_time: float) -> None:
        """Recompute the plan if it predates the latest event, or the definitions loaded at `load_time`."""
        with self._lock:
            event_id = self._instance.event_log_storage.get_maximum_record_id()
            # The UI polls every two seconds during a run, and planning would take a core from it.
            if load_time == self._load_time and (event_id == self._event_id or self._has_active_run()):
                return
            # Planning may download checkpoints, which opening the UI on a new lake must not do.
            self._plan, self._error = self._run_planner() if self._lake.has_rows("study") else ({}, None)
            self._load_time, self._event_id = load_time, event_id

    def _has_active_run(self) -> bool:
        return self._instance.get_runs_count(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])) > 0

    def _run_planner(self) -> tuple[Plan, str | None]:
        """Plan in a new process, which like a run imports the current code of the package and of plug-ins."""
        command = [sys.executable, "-m", __name__, str(self._lake.root)]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            return {}, process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        return json.loads(process.stdout.splitlines()[-1]), None  # A plug-in may print when it is imported.


def _compute_plan(lake: Lake) -> Plan:
    with Executor(lake.cache) as executor, use_memo_file(lake.memo_file, update=False):
        graph = StudyAssets(load_study(lake.root)).graph
        planned = find_planned_partitions(
            StalenessResolver(graph, lake, RunOptions(has_gpu=executor.has_gpu))
        )
    return {key: reasons for name, reasons in planned.items() for key in graph.nodes[name].keys}


if __name__ == "__main__":
    print(f"\n{json.dumps(_compute_plan(Lake(Path(sys.argv[1]))))}")
