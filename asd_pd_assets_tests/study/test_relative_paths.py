"""A copy of the project directory is a complete study, with nothing to retrain."""

import shutil
import tomllib

import pytest

from asd_pd_assets import add_predictions, add_screening, add_speech
from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.errors import RunError
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import read_study, set_value
from asd_pd_assets_tests.factories.lakes import create_records
from asd_pd_assets_tests.factories.visits import create_visits, write_table
from asd_pd_assets_tests.factories.voices import write_corpus

SETTINGS = {
    "screening.models": ["logistic"],
    "screening.grids.logistic.C": [1.0],
    "screening.folds": 2,
    "speech.models": [],
    "speech.seeds": [1],
    "evaluation.bootstrap_samples": 200,
}


@pytest.fixture(scope="module")
def finished_project(tmp_path_factory):
    """A directory with a finished `lake`, whose screening, imported and speech sources are in `data`."""
    project = tmp_path_factory.mktemp("original") / "project"
    data, lake = project / "data", project / "lake"
    manifest = write_corpus(data / "audio", 20)
    create_records(120).with_columns(age=8).write_csv(data / "records.csv")
    add_screening(lake, data / "records.csv")
    add_predictions(lake, write_table(data, create_visits(60, 1)))
    add_speech(lake, manifest)
    for key, value in SETTINGS.items():
        set_value(lake, key, value)
    refresh(lake, workers=1)
    assert set(Lake(lake).table("predictions")["benchmark"]) == {"screening", "imported", "speech"}
    return project


@pytest.mark.slow
def test_copied_project_recomputes_nothing(finished_project, tmp_path):
    copy = shutil.copytree(finished_project, tmp_path / "co-author" / "renamed")
    assert all(path.is_relative_to(copy) for path in read_study(copy / "lake").source_paths.values())
    assert not refresh(copy / "lake", workers=1).computed


@pytest.mark.slow
def test_no_table_contains_the_project_path(finished_project):
    lake = Lake(finished_project / "lake")
    assert str(finished_project) not in lake.study_file.read_text()
    assert [name for name in get_all_tables() if str(finished_project) in lake.table(name).write_csv()] == []


@pytest.mark.slow
def test_lake_moved_without_its_sources_names_them_and_keeps_its_results(finished_project, tmp_path):
    original = Lake(finished_project / "lake")
    lake = Lake(shutil.copytree(original.root, tmp_path / "lake"))

    def assert_results_unchanged():
        for name in ("predictions", "models", "leaderboard", "fairness_verdicts", "history"):
            assert lake.table(name).equals(original.table(name)), name

    with pytest.raises(RunError) as error:
        refresh(lake.root, workers=1)
    for name in ("records.csv", "table.csv", "audio/manifest.csv"):
        assert str(tmp_path / "data" / name) in str(error.value)
    assert_results_unchanged()
    shutil.copytree(finished_project / "data", tmp_path / "data")
    assert not [name for name in refresh(lake.root, workers=1).computed if name.endswith("/models")]
    assert_results_unchanged()


@pytest.mark.parametrize(
    ("key", "relative_path", "expected"),
    [
        ("splits", "splits", "../splits"),
        ("splits", "lake/splits", "splits"),
        ("encoder", "weights", "../weights"),
        ("image_model", "lake/owner/name", "./owner/name"),
    ],
)
def test_set_value_stores_a_nearby_directory_relative_to_the_lake(key, relative_path, expected, tmp_path):
    project = tmp_path / "project"
    set_value(project / "lake", f"speech.{key}", str(project / relative_path))
    assert tomllib.loads((project / "lake/study.toml").read_text())["speech"][key] == expected
    settings = read_study(project / "lake").flatten_settings()
    moved = project.rename(tmp_path / "moved")
    assert str(getattr(read_study(moved / "lake").speech, key)) == str(moved / relative_path)
    assert read_study(moved / "lake").flatten_settings() == settings
