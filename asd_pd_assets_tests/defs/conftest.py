"""The fixtures of the browser tests. Each test file has its own server, lake and browser."""

import shutil

import pytest

from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets_tests.factories.browser import launch_browser, open_page, start_ui
from asd_pd_assets_tests.factories.lakes import create_small_lake


@pytest.fixture(scope="session")
def tiny_lake(tmp_path_factory):
    """The small study with one model, after one run. Tests must not modify it."""
    lake = create_small_lake(tmp_path_factory.mktemp("tiny") / "lake", models=["logistic"])
    refresh(lake, workers=1)
    return lake


@pytest.fixture(scope="module")
def ui_lake(tiny_lake, tmp_path_factory):
    return shutil.copytree(tiny_lake, tmp_path_factory.mktemp("ui") / "my läke")


@pytest.fixture(scope="module")
def ui(ui_lake):
    with start_ui(ui_lake) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture
def page(browser, ui):
    with open_page(browser, ui) as logged_in_page:
        yield logged_in_page
