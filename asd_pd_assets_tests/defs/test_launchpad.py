import dagster as dg
import pytest

from asd_pd_assets.definitions import build_definitions
from asd_pd_assets.defs.launchpad import to_launchpad_message


def test_invalid_device_is_named_as_in_the_launchpad(tmp_path):
    job = build_definitions(tmp_path).resolve_job_def("refresh_all")
    with pytest.raises(dg.DagsterResourceFunctionError) as raised:
        job.execute_in_process(run_config={"resources": {"executor": {"config": {"device": "gpu"}}}})
    assert str(raised.value.user_exception).startswith("`device` (in the Launchpad, under resources.executor")


def test_command_is_replaced_and_paths_are_unchanged():
    message = to_launchpad_message("/data/a--models/b is damaged. `asd-pd run` rebuilds it.")
    assert message == "/data/a--models/b is damaged. The job `refresh_all` rebuilds it."
