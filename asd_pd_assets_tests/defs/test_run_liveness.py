import dagster as dg
import pytest
from filelock import FileLock

from asd_pd_assets.defs import run_liveness
from asd_pd_assets.defs.instance import STAGE_TAG, open_instance
from asd_pd_assets.defs.run_liveness import acquire_run_lock, close_dead_runs
from asd_pd_assets.lake.store import Lake


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


@pytest.fixture
def instance(lake):
    with open_instance(lake) as opened:
        yield opened


def add_run(instance, status=dg.DagsterRunStatus.STARTED, **options):
    return instance.add_run(dg.DagsterRun("job", status=status, **options)).run_id


def list_failed_runs(instance):
    return {run.run_id for run in instance.get_runs() if run.is_failure}


def test_only_runs_without_a_process_are_closed(instance, lake):
    live, killed = add_run(instance), add_run(instance)
    finished = add_run(instance, dg.DagsterRunStatus.SUCCESS)
    starting = add_run(instance, dg.DagsterRunStatus.STARTING)
    acquire_run_lock(instance, lake, live)
    for run_id in (killed, finished):
        acquire_run_lock(instance, lake, run_id)
        run_liveness._held_locks.pop().release()  # As the operating system does when the process exits.
    close_dead_runs(instance, lake, include_starting=False)
    assert list_failed_runs(instance) == {killed}
    close_dead_runs(instance, lake, include_starting=True)
    assert list_failed_runs(instance) == {killed, starting}
    assert {path.stem for path in (lake.dagster_home / "run_locks").iterdir()} == {live}


def test_stage_run_is_closed_only_while_the_lake_is_unlocked(instance, lake):
    stage = add_run(instance, tags={STAGE_TAG: "study"})
    with FileLock(lake.write_lock_file):
        close_dead_runs(instance, lake, include_starting=True)
        assert not list_failed_runs(instance)
    close_dead_runs(instance, lake, include_starting=False)
    assert list_failed_runs(instance) == {stage}
