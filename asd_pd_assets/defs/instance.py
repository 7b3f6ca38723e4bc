"""The lake's own Dagster instance, which the CLI and the UI share."""

import json
import shutil
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.defs.keys import to_asset_key
from asd_pd_assets.defs.partitions import IMPORT_PARTITIONS_NAME
from asd_pd_assets.defs.source_assets import assign_source_keys
from asd_pd_assets.files import create_directory, get_temporary_path, replace_file
from asd_pd_assets.incremental.graph import AssetGraph
from asd_pd_assets.lake.layout import LakeLayout

STAGE_TAG = "asd_pd/stage"
LAKE_TAG = "asd_pd/lake"

_SETTINGS_FILE = "dagster.yaml"
_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # By default a run prints every event to the server's terminal. The UI shows events at any level.
    "python_logs": {"python_log_level": "INFO"},
    # Only one run can write to a lake, so a backfill's other runs wait in the queue.
    "concurrency": {"runs": {"tag_concurrency_limits": [{"key": "dagster/backfill", "limit": 1}]}},
    "instance_class": {"module": "asd_pd_assets.defs.dagster_internals", "class": "LakeInstance"},
}


def has_instance(lake: LakeLayout) -> bool:
    return (lake.dagster_home / _SETTINGS_FILE).exists()


def is_lake_instance(instance: dg.DagsterInstance, lake: LakeLayout) -> bool:
    """Return False for an instance outside the lake, such as that of `dagster dev`. It may be shared."""
    return Path(instance.root_directory).resolve() == lake.dagster_home.resolve()


def open_instance(lake: LakeLayout) -> dg.DagsterInstance:
    """Open the lake's instance, after creating it or adding the settings that its dagster.yaml lacks."""
    from asd_pd_assets.defs.dagster_internals import load_instance

    settings_path = lake.dagster_home / _SETTINGS_FILE
    with FileLock(lake.dagster_lock_file):
        if not has_instance(lake):
            _create_instance(lake.dagster_home)
        stored = yaml.safe_load(settings_path.read_bytes()) or {}
        if _SETTINGS.keys() - stored.keys():
            replace_file(settings_path, json.dumps(_SETTINGS | stored, indent=2).encode())
    return load_instance(lake.dagster_home, _SETTINGS)


def _create_instance(home: Path) -> None:
    from asd_pd_assets.defs.dagster_internals import load_instance

    # A partly initialized database never opens, so the files are created in a temporary directory.
    temporary_home = get_temporary_path(home)
    create_directory(temporary_home, private=True)
    (temporary_home / _SETTINGS_FILE).write_text(json.dumps(_SETTINGS, indent=2))
    load_instance(temporary_home, _SETTINGS).dispose()
    create_directory(home, private=True)
    # The settings file marks the instance as complete, so it is moved last.
    for path in sorted(temporary_home.rglob("*"), key=lambda path: path.name == _SETTINGS_FILE):
        if path.is_file():
            target = home / path.relative_to(temporary_home)
            create_directory(target.parent)
            path.replace(target)
    shutil.rmtree(temporary_home)


def sync_imports(instance: dg.DagsterInstance, lake: LakeLayout, names: list[str]) -> None:
    """Register a dynamic partition for each import in `names`. The lake's own instance loses the others."""
    registered = instance.get_dynamic_partitions(IMPORT_PARTITIONS_NAME)
    if is_lake_instance(instance, lake):
        for name in set(registered) - set(names):
            instance.delete_dynamic_partition(IMPORT_PARTITIONS_NAME, name)
    if missing := [name for name in names if name not in registered]:
        instance.add_dynamic_partitions(IMPORT_PARTITIONS_NAME, missing)


def wipe_removed_assets(instance: dg.DagsterInstance, lake: LakeLayout, graph: AssetGraph) -> None:
    """Wipe the history of assets that are no longer in the study, in the lake's own instance only."""
    if is_lake_instance(instance, lake):
        active = {to_asset_key(key) for key, node in graph.nodes_by_key.items() if graph.is_active(node.name)}
        active |= set(map(to_asset_key, assign_source_keys(graph.study).values()))
        instance.wipe_assets([key for key in instance.all_asset_keys() if key not in active])


def close_killed_runs(instance: dg.DagsterInstance, lake: LakeLayout) -> None:
    """Mark the lake's unfinished stage runs as failed. The caller holds the lock, so they were killed."""
    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        is_owned = is_lake_instance(instance, lake) or run.tags.get(LAKE_TAG) == get_lake_tag(lake)
        if STAGE_TAG in run.tags and is_owned:
            instance.report_run_failed(run, "The process was killed.")


def get_lake_tag(lake: LakeLayout) -> str:
    return hash_value(str(lake.root))
