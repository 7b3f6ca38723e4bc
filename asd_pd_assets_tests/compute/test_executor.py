import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from asd_pd_assets.compute.code_version import compute_code_version
from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.compute.task import Task
from asd_pd_assets.errors import RunError
from asd_pd_assets_tests.compute import sample_tasks

TIMEOUT_SECONDS = 120


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "calls"


def create_square_task(number, log_path, **options):
    return Task(sample_tasks.compute_square, {"number": number, "log_path": str(log_path)}, **options)


def create_killing_task(attempt_count, log_path, **options):
    arguments = {"attempt_count": attempt_count, "log_path": str(log_path)}
    return Task(sample_tasks.kill_worker_until, arguments, **options)


def run_in_new_executor(cache, task, **options):
    with Executor(cache, workers=1, **options) as executor:
        return executor.run([task])[0]


def read_calls(log_path):
    return list(map(int, log_path.read_text().split()))


def test_executor_runs_each_distinct_task_once_across_threads(cache, log_path):
    tasks = [create_square_task(number, log_path, cost=number) for number in (1, 3, 2, 3)]
    with Executor(cache, workers=1) as executor, ThreadPoolExecutor(3) as threads:
        for results in threads.map(executor.run, [tasks] * 3):
            assert [result["square"] for result in results] == [1, 9, 4, 9]
    assert sorted(read_calls(log_path)) == [1, 2, 3]


def test_cache_hit_runs_nothing_whatever_the_scheduling_options(cache, log_path):
    task, progress = create_square_task(5, log_path), []
    expected = run_in_new_executor(cache, task)
    with Executor(cache) as executor:
        executor.on_progress = lambda *counts: progress.append(counts)
        results = executor.run([task, replace(task, cost=9, exclusive=True, labels={"model": "mlp"})])
        assert executor.claim_seconds(results) == 0
    assert [result.path for result in results] == [expected.path] * 2
    assert dict(results[0]) == {"square": 25, "thread_count": "1"}
    assert (read_calls(log_path), progress) == ([5], [])


def test_executor_reports_progress_and_counts_seconds_once(cache, log_path):
    progress = []
    with Executor(cache, workers=1) as executor:
        executor.on_progress = lambda *counts: progress.append(counts)
        results = executor.run([create_square_task(number, log_path) for number in (1, 2, 2)])
        assert executor.claim_seconds(results) > 0
        assert executor.claim_seconds(results) == 0
    assert (len(progress), progress[-1]) == (2, (2, 2))


def test_corrupt_cache_entry_is_recomputed(cache, log_path):
    task = create_square_task(5, log_path)
    path = run_in_new_executor(cache, task).path
    content = path.read_bytes()
    flipped = content[:100] + bytes([content[100] ^ 0xFF]) + content[101:]
    for corrupt_content in (flipped, content[:-30], b""):
        path.write_bytes(corrupt_content)
        assert run_in_new_executor(cache, task)["square"] == 25
    assert read_calls(log_path) == [5] * 4


def test_force_recomputes_a_cached_task_once(cache, log_path):
    task = create_square_task(5, log_path)
    run_in_new_executor(cache, task)
    with Executor(cache, force=True) as executor:
        assert executor.run([task])[0]["square"] == executor.run([task])[0]["square"] == 25
    assert read_calls(log_path) == [5, 5]


def test_code_change_in_an_imported_module_invalidates_the_cache(cache, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_task.py").write_text(
        "from edited_constant import VALUE\ndef get_value(): return {'value': VALUE}\n"
    )
    try:
        for value in (1, 2):
            (tmp_path / "edited_constant.py").write_text(f"VALUE = {value}\n")
            compute_code_version("edited_task")  # As in a run, this unloads edited modules first.
            task = Task(importlib.import_module("edited_task").get_value, {})
            assert run_in_new_executor(cache, task)["value"] == value
    finally:
        for name in ("edited_task", "edited_constant"):
            sys.modules.pop(name, None)


def test_cache_key_covers_file_content_and_upstream_results(cache, tmp_path, log_path):
    path = tmp_path / "input.txt"
    with Executor(cache, workers=1) as executor:
        for number in (2, 3):
            path.write_text(str(number))
            (upstream,) = executor.run([create_square_task(number, log_path)])
            file_result, downstream = executor.run(
                [
                    Task(sample_tasks.read_file, {"path": path}),
                    Task(sample_tasks.increment_square, {"upstream": upstream}),
                ]
            )
            assert (file_result["text"], downstream["value"]) == (str(number), number**2 + 1)


def test_short_tasks_run_first_then_long_tasks_in_descending_cost(cache, tmp_path, log_path):
    release_path = tmp_path / "release"
    with Executor(cache, workers=1) as executor:
        # This task occupies the only worker until the others are queued.
        executor._submit_task(Task(sample_tasks.wait_for_file, {"path": str(release_path)}, cost=0))
        futures = [executor._submit_task(create_square_task(cost, log_path, cost=cost)) for cost in (2, 0, 7)]
        release_path.touch()
        for future in futures:
            future.result(TIMEOUT_SECONDS)
    assert read_calls(log_path) == [0, 7, 2]


def test_only_an_exclusive_task_gets_several_threads(cache, log_path):
    with Executor(cache, workers=3) as executor:
        assert executor.run([create_square_task(1, log_path)])[0]["thread_count"] == "1"
        assert executor.run([create_square_task(2, log_path, exclusive=True)])[0]["thread_count"] == "3"


def test_task_is_retried_after_its_worker_exits(cache, log_path):
    assert run_in_new_executor(cache, create_killing_task(2, log_path))["square"] == 0
    assert len(read_calls(log_path)) == 2


def test_repeated_worker_exit_names_the_task_and_fails_no_other(cache, log_path):
    with Executor(cache, workers=1) as executor:
        with pytest.raises(RuntimeError) as raised:
            executor.run([create_killing_task(99, log_path, labels={"cohort": "child"})])
        assert executor.run([create_square_task(4, log_path)])[0]["square"] == 16
    assert str(raised.value).startswith(
        "Task kill_worker_until (cohort=child, attempt_count=99) failed: the worker process exited 3 times."
    )
    assert read_calls(log_path) == [0, 0, 0, 4]


def test_task_exception_names_the_task_and_is_not_cached(cache, log_path):
    with Executor(cache, workers=1) as executor:
        with pytest.raises(ValueError, match="invalid argument") as raised:
            executor.run([Task(sample_tasks.raise_value_error, {"seed": 42, "rows": np.zeros(3)})])
        assert not list(cache.rglob("*.npz"))
        assert executor.run([create_square_task(4, log_path)])[0]["square"] == 16
    assert str(raised.value) == "invalid argument"
    assert raised.value.__notes__ == ["Task raise_value_error (seed=42) failed."]


def test_object_array_is_rejected_instead_of_pickled(cache):
    with pytest.raises(ValueError, match="allow_pickle"):
        run_in_new_executor(cache, Task(sample_tasks.return_objects, {}))
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_run_error_fails_all_later_tasks(cache, log_path):
    with Executor(cache, workers=1) as executor:
        for task in (Task(sample_tasks.raise_run_error, {}), create_square_task(4, log_path)):
            with pytest.raises(RunError, match="cluster unavailable"):
                executor.run([task])
    assert not log_path.exists()


@pytest.mark.timeout(TIMEOUT_SECONDS)
def test_closed_executor_fails_every_request_for_a_shared_task(cache, log_path):
    executor = Executor(cache, workers=1)
    executor.close()
    for _ in range(2):
        with pytest.raises(RunError, match="The run was stopped"):
            executor.run([create_square_task(2, log_path)])
