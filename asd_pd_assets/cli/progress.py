"""Progress of a run, on standard error: a live bar in a terminal, plain lines in a log."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from asd_pd_assets.cli.output import print_stderr
from asd_pd_assets.defs.progress import describe_assets


class RunProgress:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._is_terminal = console.is_terminal
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        self._progress = Progress(
            *columns, console=console, transient=True, disable=not self._is_terminal, refresh_per_second=2
        )
        self._task_id = self._progress.add_task("Checking the lake", total=None)
        self._start_time = time.monotonic()

    def start_stage(self, assets: list[str]) -> None:
        description = describe_assets(assets[:1]) + (f" and {len(assets) - 1} more" if assets[1:] else "")
        self._progress.update(self._task_id, description=description)

    def update_task_counts(self, finished: int, submitted: int) -> None:
        self._progress.update(self._task_id, completed=finished, total=submitted)

    def log_line(self, text: str) -> None:
        if not self._is_terminal:
            print_stderr(f"{time.monotonic() - self._start_time:5.0f} s  {text}")

    def __enter__(self) -> Self:
        if self._is_terminal:
            self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_terminal:
            self._progress.stop()
