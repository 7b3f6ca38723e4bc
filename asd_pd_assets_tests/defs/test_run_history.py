import dagster as dg

from asd_pd_assets.defs import run_history
from asd_pd_assets.defs.instance import open_instance
from asd_pd_assets.lake.store import Lake

CHECK_KEY = dg.AssetCheckKey(dg.AssetKey("scores"), "is_valid")


@dg.asset(
    partitions_def=dg.StaticPartitionsDefinition(["child", "adult"]),
    check_specs=[dg.AssetCheckSpec(CHECK_KEY.name, asset="scores")],
)
def scores():
    return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])


@dg.job
def empty_job():
    pass


def test_pruning_retains_the_newest_unfinished_and_current_runs(tmp_path, monkeypatch):
    lake = Lake(tmp_path)
    log_directory = lake.dagster_home / "history" / "runs"
    # This instance stays open, as that of the UI does.
    with open_instance(lake) as instance:
        unfinished = instance.create_run_for_job(empty_job).run_id
        child, superseded, adult = (
            dg.materialize([scores], instance=instance, partition_key=key).run_id
            for key in ("child", "adult", "adult")
        )
        newest = empty_job.execute_in_process(instance=instance).run_id
        (log_directory / "mine.db").touch()
        run_history.prune_run_history(lake)
        assert instance.get_runs_count() == 5

        monkeypatch.setattr(run_history, "MAX_RUN_LOG_BYTES", 1)
        run_history.prune_run_history(lake)
        assert instance.get_run_ids() == [newest, adult, child, unfinished]
        assert not list(log_directory.glob(f"{superseded}*"))
        assert (log_directory / "mine.db").exists()
        assert instance.get_materialized_partitions(scores.key) == {"child", "adult"}
        assert instance.all_logs(child)
        checks = instance.event_log_storage.get_asset_check_execution_history(CHECK_KEY, limit=9)
        assert [check.run_id for check in checks] == [adult, child]
