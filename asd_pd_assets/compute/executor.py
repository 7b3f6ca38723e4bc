"""The executor, which runs each distinct task once and caches its result."""

import functools
import itertools
import math
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

from asd_pd_assets.compute.code_version import compute_code_version
from asd_pd_assets.compute.gpus import DeviceOption
from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.compute.local_backend import Backend, LocalBackend
from asd_pd_assets.compute.task import CachedTaskResult, Task
from asd_pd_assets.errors import RunError

# Shorter tasks run first, so that their assets are recorded early. The others run in descending cost.
SHORT_TASK_SECONDS = 1.0


class _QueueEntry(NamedTuple):
    priority: float  # The lowest runs first.
    sequence_number: int  # Unique, so that the fields below are never compared.
    task: Task
    result: CachedTaskResult
    future: Future[CachedTaskResult]


class Executor:
    """A thread-safe task runner with a cache on disk.

    Args:
        cache_directory: Where results are stored.
        cluster: The address of a Dask scheduler. By default, tasks run in local processes.
        workers: The number of local processes. By default, one per core.
        device: `auto`, `cpu`, `cuda`, or indices as in `cuda:0,2`: the GPUs for tasks that use one.
        force: Whether to ignore the results that earlier executors cached.
    """

    def __init__(
        self,
        cache_directory: Path,
        *,
        cluster: str | None = None,
        workers: int | None = None,
        device: str = "auto",
        force: bool = False,
    ) -> None:
        self._backend: Backend
        device_option = DeviceOption.from_text(device)
        if cluster:
            from asd_pd_assets.compute.dask_backend import DaskBackend

            self._backend = DaskBackend(cluster, device_option)
        else:
            self._backend = LocalBackend(workers, device_option)
        if device_option.requires_gpu and not self.has_gpu():
            self._backend.close()
            raise RunError(f"--device {device} needs a GPU, but no worker has one that torch can run on.")
        self._cache_directory, self._force = cache_directory, force
        self._get_code_version = functools.cache(compute_code_version)
        self._thread_pool = ThreadPoolExecutor(self._backend.slot_count)
        self._queue: queue.PriorityQueue[_QueueEntry] = queue.PriorityQueue()
        self._sequence_numbers = itertools.count()
        self._futures_by_key: dict[str, Future[CachedTaskResult]] = {}
        self._seconds_by_key: dict[str, float] = {}
        self._lock = threading.Lock()
        self._fatal_error: RunError | None = None
        self._submitted_count = self._finished_count = 0
        self.on_progress: Callable[[int, int], None] = lambda finished_count, submitted_count: None

    def run(self, tasks: Sequence[Task], /) -> list[CachedTaskResult]:
        """Return the results of `tasks` in order, or re-raise the exception of the first that failed."""
        futures: dict[int, Future[CachedTaskResult]] = {}
        for index in sorted(range(len(tasks)), key=lambda index: -tasks[index].cost):
            futures[index] = self._submit_task(tasks[index])
        return [futures[index].result() for index in range(len(tasks))]

    @property
    def slot_count(self) -> int:
        """The number of tasks that run concurrently."""
        return self._backend.slot_count

    def has_gpu(self) -> bool:
        """Return whether tasks with `uses_gpu` get one. The workers' machines decide, not this one."""
        return self._backend.has_gpu()

    @property
    def has_tasks(self) -> bool:
        """Whether any task was requested, cached or not."""
        return bool(self._futures_by_key)

    def claim_seconds(self, results: Sequence[CachedTaskResult]) -> float:
        """Return the seconds that workers spent on `results`. Only the first call counts a shared task."""
        return sum(self._seconds_by_key.pop(result.key, 0.0) for result in results)

    def _submit_task(self, task: Task) -> Future[CachedTaskResult]:
        key = hash_value([task.function, self._get_code_version(task.function.__module__), task.arguments])
        future: Future[CachedTaskResult] = Future()
        with self._lock:
            if self._futures_by_key.setdefault(key, future) is not future:
                return self._futures_by_key[key]
        result = CachedTaskResult(self._cache_directory / key[:2] / f"{key}.npz")
        if not self._force and result.is_valid():
            future.set_result(result)
            return future
        with self._lock:
            self._submitted_count += 1
        priority = -math.inf if task.cost < SHORT_TASK_SECONDS else -task.cost
        self._queue.put(_QueueEntry(priority, next(self._sequence_numbers), task, result, future))
        try:
            self._thread_pool.submit(self._run_next_task)
        except RuntimeError:  # The executor is closed. Other threads may be waiting on `future`.
            self._run_next_task()
        return future

    def _run_next_task(self) -> None:
        entry = self._queue.get()
        try:
            if self._fatal_error:
                raise self._fatal_error
            arrays, self._seconds_by_key[entry.result.key] = self._backend.run_task(entry.task)
            entry.result.write_arrays(arrays)
        except BaseException as error:
            if isinstance(error, RunError):
                self._fatal_error = error
            entry.future.set_exception(error)
        else:
            entry.future.set_result(entry.result)
        with self._lock:
            self._finished_count += 1
            self.on_progress(self._finished_count, self._submitted_count)

    def close(self) -> None:
        """Stop the workers. Queued tasks fail immediately with RunError."""
        self._fatal_error = self._fatal_error or RunError("The run was stopped.")
        self._backend.close()
        self._thread_pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
