"""The progress of a run as text, for the command line and for the log of `refresh_all`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from asd_pd_assets.incremental.computation import get_table_name

MAX_LISTED_NAMES = 4


@dataclass
class ProgressReporter:
    """Calls the callbacks of `refresh`, which documents them."""

    on_stage: Callable[[list[str]], None] = lambda assets: None
    on_progress: Callable[[int, int], None] = lambda finished, submitted: None
    on_log: Callable[[str], None] = lambda line: None
    _task_counts: tuple[int, int] = (0, 0)

    def start_stage(self, names: list[str], finished_count: int, asset_count: int) -> None:
        self.on_stage(names)
        self.on_log(f"[{finished_count} of {asset_count} assets] Computing {describe_assets(names)}")

    def update_task_counts(self, finished: int, submitted: int) -> None:
        self._task_counts = finished, submitted
        self.on_progress(finished, submitted)

    def report_running(self, names: list[str], finished_count: int, asset_count: int) -> None:
        finished, submitted = self._task_counts
        tasks = f": {finished} of {submitted} tasks so far" if submitted else ""
        self.on_log(
            f"[{finished_count} of {asset_count} assets] Still computing {describe_assets(names)}{tasks}"
        )


def describe_assets(keys: Sequence[str]) -> str:
    """Return text such as `screening predictions (logistic, mlp), speech metrics`."""
    models_by_table: dict[str, list[str]] = {}
    for key in keys:
        *prefix, table = key.split("/")
        models = models_by_table.setdefault(" ".join(dict.fromkeys([*prefix[:1], *table.split("_")])), [])
        if prefix[1:]:
            models.append("/".join(prefix[1:]))
    return _join_names(
        [f"{table} ({_join_names(models)})" if models else table for table, models in models_by_table.items()]
    )


def build_job_name(keys: Sequence[str]) -> str:
    """Return the name of a stage's Dagster run, such as `refresh_screening_metrics_and_2_more`."""
    tables = list(dict.fromkeys(map(get_table_name, keys)))
    prefix = keys[0].split("/")[:-1]
    is_one_model = all(key.split("/")[:-1] == prefix for key in keys)
    suffix = ["and", str(len(tables) - 1), "more"] if tables[1:] else []
    return "_".join(["refresh", *(prefix if is_one_model else prefix[:1]), tables[0], *suffix])


def _join_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
