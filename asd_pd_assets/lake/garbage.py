"""Garbage collection of the stored models, cached tasks and temporary files that no partition refers to."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from asd_pd_assets.compute.hashing import DIGEST_LENGTH, hash_path
from asd_pd_assets.compute.task import CachedTaskResult
from asd_pd_assets.files import TEMPORARY_GLOB, replace_file
from asd_pd_assets.lake.layout import RUN_DIRECTORIES
from asd_pd_assets.lake.manifest import PartitionManifest
from asd_pd_assets.lake.store import Lake

HASH_GLOB = "[0-9a-f]" * DIGEST_LENGTH
_TASK_STEM_GLOB = f"[0-9a-f][0-9a-f]/{HASH_GLOB}"
TASK_GLOB = f"{_TASK_STEM_GLOB}.npz"
MIN_SUPERSEDED_BUDGET_BYTES = 250 * 10**6
MAX_UNFINISHED_AGE_SECONDS = 30 * 24 * 3600


def delete_unreferenced_files(lake: Lake) -> None:
    """Delete unreferenced models, and the temporary files of a killed run. The lake must be locked."""
    referenced = {name for manifest in _iter_manifests(lake) for name in manifest.file_sizes}
    for path in lake.root.glob(f"models/{HASH_GLOB}.*"):
        # A model's name is the hash of its content, which distinguishes it from a user's file.
        if f"models/{path.name}" not in referenced and path.stem == hash_path(path):
            path.unlink()
    for directory in RUN_DIRECTORIES:
        for path in (lake.root / directory).rglob(TEMPORARY_GLOB):
            path.unlink(missing_ok=True)
    _delete_temporary_dagster_homes(lake)


def delete_unreferenced_tasks(lake: Lake) -> None:
    """Delete the cached results of all tasks but those that stored partitions were computed from."""
    referenced = _read_referenced_keys(lake)
    for key, paths in _list_task_files(lake).items():
        if key not in referenced:
            _delete_files(paths)


def evict_cached_tasks(lake: Lake) -> None:
    """Bound the task cache. The lake must be locked, and its executor closed.

    A result that a stored partition was computed from is never evicted. Superseded results, which one was
    computed from earlier, are retained up to the size of the referenced ones, most recently used first.
    Any other result belongs to a stopped or failed run, and expires by age alone, so that the run resumes.
    """
    files, referenced, now = _list_task_files(lake), _read_referenced_keys(lake), time.time()
    sizes = {key: sum(path.stat().st_size for path in paths) for key, paths in files.items()}
    budget = max(MIN_SUPERSEDED_BUDGET_BYTES, sum(sizes.get(key, 0) for key in referenced))
    use_times = _read_use_times(lake) | dict.fromkeys(referenced, now)
    retained = files.keys() & referenced
    for key in sorted(files.keys() - referenced, key=lambda key: (-use_times.get(key, 0), key)):
        write_time = max(path.stat().st_mtime for path in files[key])
        # A result that was written again after its last use is from a stopped run too.
        if write_time > use_times.get(key, 0):
            is_evicted = now - write_time > MAX_UNFINISHED_AGE_SECONDS
        else:
            budget -= sizes[key]
            is_evicted = budget < 0
        if is_evicted:
            _delete_files(files[key])
        else:
            retained.add(key)
    retained_times = {key: use_times[key] for key in sorted(retained & use_times.keys())}
    replace_file(lake.task_usage_file, json.dumps(retained_times).encode())


def _read_use_times(lake: Lake) -> dict[str, float]:
    """Return the Unix time at which each task key was last referenced. A damaged record counts as empty."""
    try:
        return {
            key: float(value) for key, value in dict(json.loads(lake.task_usage_file.read_bytes())).items()
        }
    except FileNotFoundError, ValueError, TypeError:
        return {}


def _read_referenced_keys(lake: Lake) -> set[str]:
    return {key for manifest in _iter_manifests(lake) for key in manifest.task_keys}


def _list_task_files(lake: Lake) -> dict[str, list[Path]]:
    """Return the files of each cached result, by task key."""
    files = defaultdict(list)
    for path in lake.cache.glob(f"{_TASK_STEM_GLOB}.*"):
        result = CachedTaskResult(path.with_suffix(".npz"))
        if path in (result.path, result.artifact_path) and result.key.startswith(path.parent.name):
            files[result.key].append(path)
    return files


def _delete_files(paths: list[Path]) -> None:
    for path in paths:
        path.unlink()


def _delete_temporary_dagster_homes(lake: Lake) -> None:
    """Delete what a process left in `lake.root` when it was killed while creating the Dagster instance."""
    paths = [path for path in lake.root.glob(TEMPORARY_GLOB) if path.is_dir(follow_symlinks=False)]
    if not paths:
        return
    # `asd-pd ui` creates the instance without the lake's lock, so a directory may be in use.
    with suppress(Timeout), FileLock(lake.dagster_lock_file, timeout=0):
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)


def _iter_manifests(lake: Lake) -> Iterator[PartitionManifest]:
    return filter(None, map(lake.read_manifest, lake.iter_partition_keys()))
