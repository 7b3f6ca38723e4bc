"""The uses of Dagster's private API. Data versions by partition are tested in test_launcher.py."""

import json
import logging.config
import queue
import re
from pathlib import Path

import dagster as dg

import asd_pd_assets
from asd_pd_assets.defs.dagster_internals import LakeInstance
from asd_pd_assets.defs.instance import open_instance
from asd_pd_assets.lake.store import Lake


@dg.asset
def printing_asset():
    print("private row")


def test_only_the_internals_modules_import_private_dagster_api():
    paths = Path(asd_pd_assets.__file__).parent.rglob("*.py")
    names = {path.name for path in paths if re.search(r"dagster\._", path.read_text())}
    assert names == {"dagster_internals.py"}


def test_lake_names_no_private_dagster_api(finished_lake):
    paths = [path for path in finished_lake.rglob("*") if path.is_file()]
    assert finished_lake / "dagster" / "dagster.yaml" in paths
    assert not [path for path in paths if b"dagster._" in path.read_bytes()]


def test_runs_configure_logging_once_capture_no_output_and_write_a_stock_event_log(tmp_path, monkeypatch):
    configurations = []
    monkeypatch.setattr(logging.config, "dictConfig", configurations.append)
    with open_instance(Lake(tmp_path)) as instance:
        run_ids = [dg.materialize([printing_asset], instance=instance).run_id for _ in range(2)]
    assert len(configurations) == 1
    assert not list(tmp_path.rglob("*.out"))
    with dg.DagsterInstance.from_config(str(tmp_path / "dagster")) as instance:
        assert isinstance(instance, LakeInstance)
    (tmp_path / "dagster" / "dagster.yaml").write_text("{}")
    with dg.DagsterInstance.from_config(str(tmp_path / "dagster")) as instance:
        assert not isinstance(instance, LakeInstance)
        assert [len(instance.get_run_step_stats(run_id)) for run_id in run_ids] == [1, 1]
        records = instance.fetch_materializations(printing_asset.key, limit=9, ascending=True).records
    assert [record.run_id for record in records] == run_ids


def test_watcher_in_another_instance_receives_an_event_of_an_open_run(tmp_path):
    events = queue.Queue()
    with open_instance(Lake(tmp_path)) as writer, open_instance(Lake(tmp_path)) as reader:
        run = dg.materialize([printing_asset], instance=writer).dagster_run
        cursor = reader.get_records_for_run(run.run_id).cursor
        reader.watch_event_logs(run.run_id, cursor, lambda event, cursor: events.put(event))
        writer.report_engine_event("progress", run)
        assert events.get(timeout=30).message == "progress"


def test_missing_instance_settings_are_added_and_edits_are_retained(tmp_path):
    open_instance(Lake(tmp_path)).dispose()
    path = tmp_path / "dagster" / "dagster.yaml"
    path.write_text("run_retries:\n  enabled: true\n")
    open_instance(Lake(tmp_path)).dispose()
    settings = json.loads(path.read_text())
    assert settings["run_retries"] == {"enabled": True}
    assert settings["instance_class"]["class"] == "LakeInstance"
