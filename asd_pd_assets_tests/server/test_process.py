import socket

import pytest
from filelock import FileLock

from asd_pd_assets.errors import InputError
from asd_pd_assets_tests.factories.lakes import create_small_lake, find_free_port


def test_second_server_of_a_lake_is_refused(run_cli, tmp_path):
    lake = create_small_lake(tmp_path / "lake")
    with FileLock(lake / "dagster" / "server.lock"), pytest.raises(InputError, match="Another `asd-pd ui`"):
        run_cli("ui", "--port", find_free_port())


def test_port_in_use_is_refused_before_a_lake_is_created(run_cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(InputError, match="Choose another"):
        run_cli("ui", "--port", other.getsockname()[1])
    assert not (tmp_path / "lake").exists()
