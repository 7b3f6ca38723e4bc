import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from asd_pd_assets.compute import dask_backend
from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.compute.task import Task
from asd_pd_assets.errors import RunError
from asd_pd_assets_tests.compute import sample_tasks
from asd_pd_assets_tests.factories.lakes import (
    COMMAND,
    assert_same_results,
    create_small_lake,
    find_free_port,
    run_cli_process,
)

pytestmark = pytest.mark.slow
pytest.importorskip("distributed")


@contextmanager
def start_dask(*arguments, cwd):
    loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *arguments, *loopback_options]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_cluster_reproduces_local_results_after_a_worker_is_killed(tmp_path, finished_lake):
    from distributed import Client

    lake, port = create_small_lake(tmp_path / "lake"), find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        scheduler_file = tmp_path / "scheduler.json"
        scheduler = stack.enter_context(
            start_dask("scheduler", "--port", str(port), "--scheduler-file", scheduler_file, cwd=tmp_path)
        )
        # The scheduler accepts connections during startup, and writes this file when startup is complete.
        while not scheduler_file.exists():
            assert scheduler.poll() is None
            time.sleep(0.05)
        workers = {
            name: stack.enter_context(
                start_dask("worker", address, "--nthreads", "1", "--no-nanny", "--name", name, cwd=tmp_path)
            )
            for name in ("first", "second")
        }
        client = stack.enter_context(Client(address, timeout=60))
        client.wait_for_workers(2, timeout=60)
        worker_names = {worker: info["name"] for worker, info in client.scheduler_info()["workers"].items()}
        run_process = stack.enter_context(
            subprocess.Popen([*COMMAND, "run", "--lake", lake, "--cluster", address])
        )
        while run_process.poll() is None and not (
            busy_workers := [worker for worker, tasks in client.processing().items() if tasks]
        ):
            time.sleep(0.02)
        workers[worker_names[busy_workers[0]]].kill()
        assert run_process.wait() == 0
    assert_same_results(lake, finished_lake)


def test_run_fails_when_the_scheduler_is_unreachable(tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        completed_process = run_cli_process(
            "run", "--lake", create_small_lake(tmp_path / "lake"), "--cluster", address, check=False
        )
    assert completed_process.returncode == 1
    assert f"Cannot connect to a Dask scheduler at {address}" in completed_process.stderr


@pytest.fixture
def cluster(monkeypatch):
    """Two workers in this process, far below their memory limit."""
    from distributed import LocalCluster

    monkeypatch.setattr(dask_backend, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(dask_backend, "PAUSE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(dask_backend, "FIRST_WORKER_TIMEOUT_SECONDS", 0.1)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="8GB", **options) as cluster:
        yield cluster


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def exceed_memory_limit(worker):
    worker.monitor.get_process_memory = lambda: 0.9 * worker.memory_manager.memory_limit
    wait_until(lambda: worker.status.name == "paused")


def test_run_stops_with_the_cause_when_every_worker_is_paused(cluster, tmp_path):
    for worker in cluster.workers.values():
        exceed_memory_limit(worker)
    with (
        Executor(tmp_path, cluster=cluster.scheduler_address) as executor,
        pytest.raises(RunError, match=r"read_file .* paused at its memory limit .* GB .* --memory-limit"),
    ):
        executor.run([Task(sample_tasks.read_file, {"path": tmp_path / "unread"})])


def test_tasks_of_a_paused_worker_finish_on_another(cluster, tmp_path):
    paths, (worker, _) = [tmp_path / str(number) for number in range(4)], cluster.workers.values()
    tasks = [Task(sample_tasks.wait_for_file, {"path": str(path)}) for path in paths]
    cluster.sync(cluster.scheduler.extensions["stealing"].stop)  # It moves only some tasks.
    with (
        ThreadPoolExecutor() as threads,
        Executor(tmp_path / "cache", cluster=cluster.scheduler_address) as executor,
    ):
        future = threads.submit(executor.run, tasks)
        wait_until(lambda: worker.state.executing and worker.state.ready)
        exceed_memory_limit(worker)
        for path in paths:
            path.touch()
        assert len(future.result(30)) == len(tasks)


def test_paused_workers_may_finish_their_running_tasks(cluster, tmp_path):
    paths, workers = [tmp_path / str(number) for number in range(2)], cluster.workers.values()
    tasks = [Task(sample_tasks.wait_for_file, {"path": str(path)}) for path in paths]
    with (
        ThreadPoolExecutor() as threads,
        Executor(tmp_path / "cache", cluster=cluster.scheduler_address) as executor,
    ):
        future = threads.submit(executor.run, tasks)
        wait_until(lambda: all(worker.state.executing for worker in workers))
        for worker in workers:
            exceed_memory_limit(worker)
        time.sleep(2 * dask_backend.PAUSE_TIMEOUT_SECONDS)
        for path in paths:
            path.touch()
        assert len(future.result(30)) == len(tasks)
