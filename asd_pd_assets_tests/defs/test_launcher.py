"""The launcher and the step body, on small assets in a real Dagster instance."""

import threading
import time
from contextlib import contextmanager
from itertools import pairwise

import dagster as dg
import pytest

from asd_pd_assets.compute.executor import Executor
from asd_pd_assets.defs import launcher, run_context
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.defs.assets.root import build_root_assets
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.instance import open_instance
from asd_pd_assets.defs.keys import to_asset_key
from asd_pd_assets.defs.launcher import LONG_ASSET_SECONDS, materialize_stale_assets, select_stage
from asd_pd_assets.defs.partitions import build_fold_partitions, build_partitions
from asd_pd_assets.defs.progress import ProgressReporter
from asd_pd_assets.defs.run_context import RunContext
from asd_pd_assets.incremental.computation import ModelRequirements, TableCheck
from asd_pd_assets.incremental.staleness import RunOptions, StalenessResolver
from asd_pd_assets.lake.manifest import AssetPartitionKey
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables.core import SUBJECT_GROUPS
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets_tests.factories.assets import STUDY, create_rows, get_key


def define_asset(name, parents=(), function=create_rows, **options):
    options = {"partitions_def": build_partitions(STUDY, SCREENING), **options}
    ins = {parent: get_key(parent) for parent in parents}
    return table_asset(SUBJECT_GROUPS, key_prefix=f"screening/{name}", group_name="test", ins=ins, **options)(
        function
    )


def create_rows_by_cohort(context, values):
    return create_rows(context, values[context.partition["cohort"]])


def raise_error(context, **inputs):
    raise ZeroDivisionError("boom")


@pytest.fixture
def lake(tmp_path):
    lake = Lake(tmp_path / "lake")
    lake.create()
    return lake


@contextmanager
def open_run(lake, definitions):
    assets = StudyAssets(STUDY, [build_root_assets, lambda study, upstream: definitions])
    with Executor(lake.cache, cluster=None, workers=1, force=False) as executor:
        yield RunContext(assets.definitions, StalenessResolver(assets.graph, lake, RunOptions()), executor)


def launch_assets(lake, *definitions):
    """Return the result, and each stage's names without the root."""
    stages = []
    with open_run(lake, definitions) as run, open_instance(lake) as instance:
        names = run.resolver.graph.nodes.keys() - {"fairness_plan"}
        result = materialize_stale_assets(run, lambda: instance, names, ProgressReporter(stages.append))
    return result, [sorted(key.split("/")[1] for key in stage) for stage in stages if stage != ["study"]]


def test_stage_shares_a_range_and_long_assets_run_alone_and_last(lake):
    folds = build_fold_partitions(STUDY, SCREENING, 3)
    definitions = [
        define_asset("long", estimated_seconds=LONG_ASSET_SECONDS),
        define_asset("short"),
        define_asset("same_range"),
        define_asset("other_range"),
        define_asset("folds", partitions_def=folds),
    ]
    partitions = {
        "long": "ac",
        "short": "ac",
        "same_range": "abc",
        "other_range": "b",
        "folds": ["a|2", "b|1"],
    }
    queued, stages = {get_key(name): list(keys) for name, keys in partitions.items()}, []
    with open_run(lake, definitions) as run:
        while queued:
            partition_range, stage = select_stage(run, queued, instance=None)
            stages.append((partition_range.start, partition_range.end, [key.split("/")[1] for key in stage]))
            queued = {key: keys for key, keys in queued.items() if key not in stage}
    assert stages == [
        ("a", "c", ["short", "same_range"]),
        ("b", "b", ["other_range"]),
        ("a|1", "b|2", ["folds"]),
        ("a", "c", ["long"]),
    ]


def test_each_partition_has_its_own_data_version_and_only_changed_ones_propagate(lake):
    def launch_with(**values):
        parent = define_asset("parent", function=create_rows_by_cohort, settings={"values": values})
        return launch_assets(lake, parent, define_asset("child", ["parent"]))

    def read_versions():
        with open_instance(lake) as instance:
            records = instance.fetch_materializations(to_asset_key(get_key("parent")), limit=3).records
        return {r.partition_key: r.asset_materialization.tags["dagster/data_version"] for r in records}

    assert launch_with(a=1, b=1, c=1)[1] == [["parent"], ["child"]]
    before = read_versions()
    assert before == {
        key: lake.read_manifest(AssetPartitionKey(get_key("parent"), key)).content_hash for key in "abc"
    }
    assert launch_with(a=1, b=1, c=1)[1] == []
    assert launch_with(a=2, b=1, c=2)[0].computed[get_key("child")] == ["a", "c"]
    assert [key for key, version in read_versions().items() if version == before[key]] == ["b"]


def test_error_and_blocking_check_stop_only_downstream_assets(lake):
    blocking = TableCheck("blocks", "", lambda rows: ["leak"] * (rows["cohort"][0] == "b"), blocking=True)
    result, _ = launch_assets(
        lake,
        define_asset("broken", function=raise_error),
        define_asset("blocked", checks=[blocking]),
        define_asset("warned", checks=[TableCheck("warns", "", lambda rows: ["odd"])]),
        define_asset("incomplete", function=lambda context: create_rows(context).drop("subject")),
        define_asset("model", function=raise_error, model=ModelRequirements("model")),
        *(define_asset(f"after_{name}", [name]) for name in ("broken", "blocked", "warned", "model")),
    )
    assert set(result.computed) == {
        "study",
        *map(get_key, ["warned", "model", "after_warned", "after_model"]),
    }
    blocked, broken, incomplete = result.errors
    assert blocked == "The check blocks failed: leak"
    assert broken == f"{get_key('broken')} failed: ZeroDivisionError: boom"
    assert incomplete.startswith(f"{get_key('incomplete')} failed") and "'subject'" in incomplete
    assert result.warnings == ["The check warns failed: odd"]
    retries = [lake.read_manifest(AssetPartitionKey(get_key("blocked"), key)).needs_retry for key in "abc"]
    assert retries == [False, True, False]


def test_log_counts_assets_and_runs_are_named_after_their_tables(lake, monkeypatch):
    monkeypatch.setattr(launcher, "PROGRESS_INTERVAL_SECONDS", 0.01)
    definitions = [define_asset("first"), define_asset("second"), define_asset("last", ["first", "second"])]
    lines = []
    with open_run(lake, definitions) as run, open_instance(lake) as instance:
        names = run.resolver.graph.nodes.keys() - {"fairness_plan"}
        materialize_stale_assets(run, lambda: instance, names, ProgressReporter(on_log=lines.append))
        job_names = [record.job_name for record in reversed(instance.get_runs())]
    assert [line for line in lines if "Still" not in line] == [
        "[0 of 4 assets] Computing study",
        "[1 of 4 assets] Computing screening subject groups (first, second)",
        "[3 of 4 assets] Computing screening subject groups (last)",
    ]
    assert "[0 of 4 assets] Still computing study" in lines
    assert job_names == [
        "refresh_study",
        "refresh_screening_subject_groups",
        "refresh_screening_last_subject_groups",
    ]


def test_stock_instance_runs_one_stage_at_a_time(lake, tmp_path):
    definitions = [define_asset("cohorts"), define_asset("whole", partitions_def=None)]
    with open_run(lake, definitions) as run, dg.DagsterInstance.local_temp(str(tmp_path)) as instance:
        result = materialize_stale_assets(run, lambda: instance, run.resolver.graph.nodes, ProgressReporter())
        records = sorted(instance.get_run_records(), key=lambda record: record.start_time)
    assert len(result.computed) == 4
    assert all(earlier.end_time <= later.start_time for earlier, later in pairwise(records))


def record_thread(context, parent):
    time.sleep(0.05)  # An idle thread would be reused.
    return create_rows(context, threading.get_ident())


@pytest.mark.parametrize(("max_input_rows", "is_concurrent"), [(1, False), (100, True)])
def test_partitions_with_large_inputs_run_one_per_worker(lake, monkeypatch, max_input_rows, is_concurrent):
    monkeypatch.setattr(run_context, "MAX_CONCURRENT_INPUT_ROWS", max_input_rows)
    launch_assets(lake, define_asset("parent"), define_asset("child", ["parent"], record_thread))
    threads = {lake.read_partition(AssetPartitionKey(get_key("child"), key))["value"][0] for key in "abc"}
    assert (len(threads) > 1) == is_concurrent
