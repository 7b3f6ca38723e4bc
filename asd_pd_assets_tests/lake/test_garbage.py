import os
import time

import numpy as np
import pytest

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.compute.task import ARTIFACT, CachedTaskResult
from asd_pd_assets.lake import garbage
from asd_pd_assets.lake.manifest import AssetPartitionKey, PartitionManifest
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables.core import MODELS

RESULT_BYTES = 10_000
DAY_SECONDS = 24 * 3600


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.setattr(garbage, "MIN_SUPERSEDED_BUDGET_BYTES", 2.5 * RESULT_BYTES)
    return Lake(tmp_path)


def write_result(lake, name, age_days=0):
    key = hash_value(name)
    result = CachedTaskResult(lake.cache / key[:2] / f"{key}.npz")
    result.write_arrays({ARTIFACT: np.zeros(RESULT_BYTES, np.uint8)})
    write_time = time.time() - age_days * DAY_SECONDS
    for path in (result.path, result.artifact_path):
        os.utime(path, (write_time, write_time))
    return result


def finish_run(lake, *results):
    """Store a partition that was computed from `results`, and evict."""
    manifest = PartitionManifest(fingerprint={}, task_keys=[result.key for result in results])
    lake.write_partition(AssetPartitionKey("a/models", ""), MODELS.create_empty_frame(), manifest)
    garbage.evict_cached_tasks(lake)


def test_eviction_retains_the_most_recently_used_superseded_results(lake):
    results = []
    for number in range(5):
        results.append(write_result(lake, number))
        finish_run(lake, results[-1])
    assert [result.is_valid() for result in results] == [False, False, True, True, True]
    finish_run(lake, results[2])
    finish_run(lake, write_result(lake, 5))
    assert [result.is_valid() for result in results] == [False, False, True, False, True]
    assert len(list(lake.cache.glob("*/*"))) == 2 * 3


def test_eviction_retains_referenced_results_and_as_many_superseded_ones(lake):
    previous, current = ([write_result(lake, (run, index), 99) for index in range(5)] for run in range(2))
    finish_run(lake, *previous, *current)
    finish_run(lake, *current)
    assert all(result.is_valid() for result in (*previous, *current))
    finish_run(lake, *current[:3])
    assert all(result.is_valid() for result in current)
    assert sum(result.is_valid() for result in previous) == 1


def test_results_of_a_stopped_run_expire_by_age_alone(lake):
    recent, expired = [write_result(lake, index, 29) for index in range(5)], write_result(lake, "old", 31)
    finish_run(lake)
    assert all(result.is_valid() for result in recent)
    assert not expired.path.exists() and not expired.artifact_path.exists()


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"a": null}'])
def test_eviction_ignores_user_files_and_a_damaged_usage_file(lake, content):
    result = write_result(lake, "old", 31)
    user_paths = [result.path.with_suffix(".txt"), result.path.with_stem("mine")]
    for path in user_paths:
        path.touch()
        os.utime(path, (0, 0))
    lake.task_usage_file.write_bytes(content)
    finish_run(lake)
    assert set(result.path.parent.iterdir()) == set(user_paths)
