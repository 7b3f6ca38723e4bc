import gc
import os
import shutil

import pytest
from filelock import FileLock

from asd_pd_assets.cli.main import GC_THRESHOLD

# These start first, in this order, so that no test process is left alone with one of them at the end.
LONGEST_FILES = (
    "defs/test_ui.py",
    "lake/test_upgrade.py",
    "cli/test_real_studies.py",
    "defs/test_ui_content.py",
    "defs/test_faults.py",
    "evaluation/test_simulations.py",
    "defs/test_refresh.py",
    "api/test_examples.py",
    "defs/test_speech_data.py",
    "test_manual.py",
    "speech/test_model_assets.py",
    "speech/models/test_contract.py",
    "screening/models/test_contract.py",
)

# The test processes occupy every core. More threads would only spin, and each further worker of a run would
# import the libraries again. A test of concurrency passes `workers`.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", LOKY_MAX_CPU_COUNT="1")
gc.set_threshold(GC_THRESHOLD)


def pytest_collection_finish():
    gc.freeze()  # The garbage collector need not scan the imported libraries again.


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    ranks = {f"asd_pd_assets_tests/{name}": rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.nodeid.partition("::")[0], len(ranks)))


@pytest.fixture(scope="session")
def finished_lake(tmp_path_factory, worker_id):
    """The small study after one run, built once for all test processes. Tests must not modify it."""
    from asd_pd_assets.defs.refresh import refresh
    from asd_pd_assets_tests.factories.lakes import create_small_lake

    base = tmp_path_factory.getbasetemp()
    directory = base if worker_id == "master" else base.parent
    with FileLock(directory / "finished.lock"):
        if not (directory / "finished").exists():
            refresh(create_small_lake(directory / "finished"), workers=2)
    return directory / "finished"


@pytest.fixture
def lake_copy(finished_lake, tmp_path):
    return shutil.copytree(finished_lake, tmp_path / "it's a [lake]=é")


@pytest.fixture
def run_cli(tmp_path, capsys):
    """Run a command in this process, on `tmp_path / "lake"` by default. Returns its standard output."""
    from asd_pd_assets.cli.main import app

    def run_command(*arguments, lake=tmp_path / "lake"):
        capsys.readouterr()
        app([*map(str, arguments), "--lake", str(lake)], standalone_mode=False)
        return capsys.readouterr().out

    return run_command
