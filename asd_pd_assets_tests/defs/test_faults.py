import errno
import json
import os
import random
import signal
import subprocess
import time

import psutil
import pytest

from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.errors import RunError
from asd_pd_assets.lake.store import Lake
from asd_pd_assets_tests.factories.lakes import (
    COMMAND,
    POLL_INTERVAL_SECONDS,
    assert_same_results,
    assert_sql_reads_every_row,
    create_small_lake,
    flip_child_labels,
    run_cli_process,
)

KILL_COUNT = int(os.environ.get("ASD_PD_TEST_KILLS", "8"))


def start_run(lake, worker_count=2):
    command = [*COMMAND, "run", "--workers", str(worker_count), "--lake", lake]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def list_cached_tasks(lake):
    return {path: path.stat().st_mtime_ns for path in lake.glob("cache/*/*.npz")}


def count_written_files(lake):
    return len(list_cached_tasks(lake)) + len(list(lake.glob("receipts/**/*.json")))


def wait_until(condition, run):
    while run.poll() is None and not condition():
        time.sleep(POLL_INTERVAL_SECONDS)


def corrupt_file(path):
    content = bytearray(path.read_bytes())
    content[10:60] = bytes(50)
    path.write_bytes(content)


@pytest.mark.slow
def test_killed_runs_leave_readable_tables_and_resume_to_the_same_results(tmp_path, finished_lake):
    lake, rng, cached_tasks = create_small_lake(tmp_path / "lake"), random.Random(0), {}
    # Kill points are counts of written files, so that they cover the whole run on a machine of any speed.
    for kill_point in sorted(rng.sample(range(1, count_written_files(finished_lake) - 25), KILL_COUNT)):
        with start_run(lake, worker_count=1) as run:
            target_count = max(kill_point, count_written_files(lake) + 1)
            wait_until(lambda target_count=target_count: count_written_files(lake) >= target_count, run)
            run.kill()
        assert run.returncode == -signal.SIGKILL
        assert_sql_reads_every_row(lake)
        assert cached_tasks.items() <= list_cached_tasks(lake).items()
        cached_tasks = list_cached_tasks(lake)
    assert Lake(lake).table("predictions").height > 0
    run_cli_process("run", "--lake", lake)
    assert cached_tasks.items() <= list_cached_tasks(lake).items()
    assert_same_results(lake, finished_lake)
    assert Lake(lake).table("history")["run"].max() == 1


@pytest.mark.slow
def test_run_replaces_killed_workers_and_a_second_run_waits(tmp_path, finished_lake):
    lake = create_small_lake(tmp_path / "lake")
    with start_run(lake) as run:
        wait_until(lambda: list_cached_tasks(lake), run)
        workers = [
            child for child in psutil.Process(run.pid).children() if "LokyProcess" in str(child.cmdline())
        ]
        for worker in workers:
            worker.kill()
        second_run = run_cli_process("run", "--lake", lake)
    assert workers
    assert run.returncode == 0
    assert "Another run is writing" in second_run.stderr
    assert "nothing was recomputed" in second_run.stderr
    assert_same_results(lake, finished_lake)


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_signal_terminates_all_worker_processes(tmp_path, stop_signal):
    lake = create_small_lake(tmp_path / "lake")
    with start_run(lake) as run:
        wait_until(lambda: list_cached_tasks(lake), run)
        children = psutil.Process(run.pid).children()
        run.send_signal(stop_signal)
        stderr = run.stderr.read()  # Returns when every process that shares the stream has exited.
    assert children
    assert run.returncode != 0
    assert "Traceback" not in stderr
    assert "failed" not in Lake(lake).table("models")["status"]


def test_full_disk_raises_and_retains_results(lake_copy, finished_lake, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    refresh(lake_copy)
    flip_child_labels(lake_copy)
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(os, "fsync", raise_disk_full)
        refresh(lake_copy)
    assert_same_results(lake_copy, finished_lake)
    assert not list(lake_copy.rglob("*.unfinished"))
    assert (
        "screening/screening_records" in refresh(lake_copy, assets=["screening/screening_records"]).computed
    )


def test_corrupt_files_are_rebuilt_without_training(lake_copy, finished_lake):
    fits = list_cached_tasks(lake_copy)
    corrupt_file(lake_copy / "tables/predictions/screening/logistic/part-child.parquet")
    corrupt_file(lake_copy / "tables/history/part-.parquet")
    (lake_copy / "tables/leaderboard/screening/part-adult.parquet").write_bytes(b"PAR1")
    (lake_copy / "receipts/screening/hap/part-adult.json").write_text("{")
    (lake_copy / Lake(lake_copy).table("models")["file"][0]).unlink()
    assert "asd-pd run" in run_cli_process("sql", "FROM leaderboard", "--lake", lake_copy, check=False).stderr
    refresh(lake_copy)
    assert_same_results(lake_copy, finished_lake)
    assert Lake(lake_copy).table("history").filter(run=1).equals(Lake(finished_lake).table("history"))
    assert list_cached_tasks(lake_copy) == fits


@pytest.mark.parametrize("command", [["run"], ["sql", "FROM leaderboard"], ["set", "screening.seed", "1"]])
def test_newer_lake_format_is_rejected_without_changes(lake_copy, command):
    (lake_copy / "lake.json").write_text(json.dumps({"format": 99}))
    before = {path: path.stat().st_mtime_ns for path in lake_copy.rglob("*")}
    completed_process = run_cli_process(*command, "--lake", lake_copy, check=False)
    assert completed_process.returncode == 1
    assert "lake format 99" in completed_process.stderr
    assert before == {path: path.stat().st_mtime_ns for path in lake_copy.rglob("*")}


def test_directory_with_reserved_name_is_rejected_as_a_lake(tmp_path):
    (tmp_path / "models").mkdir()
    assert "is not a lake" in run_cli_process("run", "--lake", tmp_path, check=False).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["models"]
