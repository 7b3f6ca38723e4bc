"""The backend that runs tasks on a Dask cluster."""

import logging
import os
import pickle
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from asd_pd_assets.compute.cluster_gpus import POLL_SECONDS, ClusterGpus, WorkerGpu
from asd_pd_assets.compute.code_version import CodeVersion, compute_code_version
from asd_pd_assets.compute.gpus import DeviceOption
from asd_pd_assets.compute.local_backend import (
    MAX_ATTEMPTS,
    TimedResult,
    build_worker_environment,
    create_worker_exit_error,
    execute_task,
)
from asd_pd_assets.compute.task import Task
from asd_pd_assets.errors import InputError, RunError

CONNECT_TIMEOUT_SECONDS = 10
FIRST_WORKER_TIMEOUT_SECONDS = 15
REPLACEMENT_WORKER_TIMEOUT_SECONDS = 120  # A batch system can take minutes to replace a worker.
PAUSE_TIMEOUT_SECONDS = 30  # A worker that can free memory resumes within seconds.
GPU_TASK_PRIORITY = 10**9  # Above any cost, so that a GPU never waits for its worker's queue.

# Fitting seeds process-wide random generators, so a worker runs one task at a time.
_WORKER_LOCK = threading.Lock()


def _execute_remotely(payload: bytes, gpu_index: int | None) -> TimedResult:
    os.environ.update(build_worker_environment(thread_count=1))
    task: Task
    expected: CodeVersion
    task, expected = pickle.loads(payload)
    actual = compute_code_version(task.function.__module__)
    if actual != expected:
        mismatched = [
            name for name, version in expected.libraries.items() if actual.libraries.get(name) != version
        ]
        raise RunError(
            "Workers must have the same versions as the client, but differ in "
            f"{', '.join(mismatched) or 'asd-pd'}."
        )
    with _WORKER_LOCK, threadpool_limits(1):
        try:
            return execute_task(task, gpu_index)
        except FileNotFoundError as error:
            raise RunError(
                f"Workers must be able to read the lake and the audio, but one cannot find {error.filename}."
            ) from None


def _gather_result(task: Task, future: Any) -> TimedResult:
    from distributed import KilledWorker

    try:
        result: TimedResult = future.result(timeout=REPLACEMENT_WORKER_TIMEOUT_SECONDS)
    except KilledWorker as error:
        raise create_worker_exit_error(task, error.allowed_failures + 1) from None
    except ModuleNotFoundError as error:
        raise RunError(
            f"Workers must have the same packages as the client, but one cannot import {error.name}."
        ) from None
    return result


def _is_stalled(worker: dict[str, Any]) -> bool:
    """Return whether `worker` is paused with no running task, whose end could free its memory."""
    return worker["status"] == "paused" and not worker["metrics"]["task_counts"].get("executing")


def _create_pause_error(task: Task, address: str, worker: dict[str, Any]) -> RunError:
    return RunError(
        f"Task {task.description} cannot start: every worker that could run it has been paused at its memory "
        f"limit for {PAUSE_TIMEOUT_SECONDS} s. {address} uses {worker['metrics']['memory'] / 1e9:.2f} GB of "
        f"{worker['memory_limit'] / 1e9:.2f} GB. Restart the workers with a higher --memory-limit or a lower "
        "--nworkers. Finished tasks are cached."
    )


class DaskBackend:
    slot_count = 256

    def __init__(self, address: str, device: DeviceOption) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                '--cluster requires Dask. In the project directory, run: pip install ".[cluster]"'
            ) from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._address = address
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(f"Cannot connect to a Dask scheduler at {address}: {error}") from None
        with suppress(TimeoutError):  # Paused workers do not end the wait. The first task reports them.
            self._client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_SECONDS)
        if not self._client.nthreads():
            self.close()
            raise RunError(f"The cluster at {address} has no workers. Start one: dask worker {address}")
        self._gpus = ClusterGpus(self._client, device, REPLACEMENT_WORKER_TIMEOUT_SECONDS)

    def has_gpu(self) -> bool:
        with self._report_lost_connection():
            return self._gpus.has_gpu()

    def run_task(self, task: Task) -> TimedResult:
        needs_gpu = task.uses_gpu and self.has_gpu()
        with self._report_lost_connection():
            for _ in range(MAX_ATTEMPTS):
                with self._gpus.lease_gpu() if needs_gpu else nullcontext() as gpu:
                    if result := self._submit_task(task, gpu):
                        return result
        raise create_worker_exit_error(task, MAX_ATTEMPTS)

    def _submit_task(self, task: Task, gpu: WorkerGpu | None) -> TimedResult | None:
        """Return the result of `task`, or None if the worker of `gpu` left. Dask reassigns other tasks."""
        submit = partial(
            self._client.submit,
            _execute_remotely,
            pickle.dumps((task, compute_code_version(task.function.__module__))),
            gpu.cuda_index if gpu else None,
            pure=False,
            priority=GPU_TASK_PRIORITY if gpu else round(task.cost),
            workers=[gpu.address] if gpu else None,
        )
        future = submit()
        worker_seen_time = progress_time = time.monotonic()
        while time.monotonic() - worker_seen_time < REPLACEMENT_WORKER_TIMEOUT_SECONDS:
            with suppress(TimeoutError):
                future.exception(timeout=POLL_SECONDS)  # Unlike `result`, it transfers no arrays.
            if future.done():
                return _gather_result(task, future)
            if workers := self._client.scheduler_info(n_workers=-1)["workers"]:
                worker_seen_time = time.monotonic()
            if gpu and gpu.address not in workers:
                future.cancel()
                return None
            eligible = [gpu.address] if gpu else list(workers)
            stalled = [address for address in eligible if _is_stalled(workers[address])]
            if not stalled or stalled != eligible:
                progress_time = time.monotonic()
                # Dask assigns no new task to a paused worker, but does not move those that it has.
                if stalled and any(future.key in keys for keys in self._client.processing(stalled).values()):
                    future.cancel()
                    future = submit()
            elif time.monotonic() - progress_time > PAUSE_TIMEOUT_SECONDS:
                raise _create_pause_error(task, stalled[0], workers[stalled[0]])
        raise RunError(
            f"The cluster at {self._address} has had no workers for {REPLACEMENT_WORKER_TIMEOUT_SECONDS} s."
        )

    @contextmanager
    def _report_lost_connection(self) -> Iterator[None]:
        try:
            yield
        except (CancelledError, OSError) as error:
            raise RunError(f"Lost the connection to the cluster at {self._address}: {error}") from None

    def close(self) -> None:
        self._client.close()
