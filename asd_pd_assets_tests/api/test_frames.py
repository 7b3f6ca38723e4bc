"""Data frames as sources."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from asd_pd_assets import (
    InputError,
    Lake,
    add_predictions,
    add_screening,
    add_speech,
    plan_run,
    refresh,
    remove_source,
    score_files,
    set_setting,
)
from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.readers.frames import open_frame_as_file, to_text_frame
from asd_pd_assets.readers.table import read_table
from asd_pd_assets.sources.imported import read_import
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.factories.corpora import read_speech_sources, write_manifest
from asd_pd_assets_tests.factories.lakes import RESULT_TABLES, shrink_study
from asd_pd_assets_tests.factories.records import create_answers

PANDAS_TABLE = pd.DataFrame(
    {
        "category": pd.Categorical(["a", None, "b"]),
        "coded": pd.Categorical([1, 2, None]),
        "nullable": pd.array([2**60 + 1, None, 3], "Int64"),
        "arrow": pd.array([0.5, None, 3], "float32[pyarrow]"),
        "mixed": [1, "two", None],
        "single": np.array([0.7, np.nan, np.inf], np.float32),
        "half": np.array([0.7, np.nan, 1], np.float16),
        "sparse": pd.arrays.SparseArray([0, 0, 1]),
        "flag": [True, False, True],
        "maybe": pd.array([True, None, False], "boolean"),
        "date": pd.to_datetime(["2020-01-31", None, "2021-02-01"]),
        "band": pd.cut([1, 5, 9], [0, 4, 10]),
        " padded  name": [" x ", "NA", ""],
        7: [1.0, 2.0, np.nan],
    },
    index=pd.Index(["007", "008", "009"], name="patient"),
)


def read_frame(frame):
    with open_frame_as_file(to_text_frame(frame, "frame"), "frame") as path:
        return read_table(path).frame


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def list_saved_frames(lake):
    return sorted(Lake(lake).frames.glob("*.parquet"))


def test_pandas_frame_has_cells_of_its_csv(tmp_path):
    PANDAS_TABLE.drop(columns="arrow").to_csv(tmp_path / "table.csv")
    actual = read_frame(PANDAS_TABLE)
    assert_frame_equal(actual.drop("arrow"), read_table(tmp_path / "table.csv").frame)
    assert actual["arrow"].to_list() == ["0.5", None, "3.0"]


def test_polars_frame_has_cells_of_its_csv(tmp_path):
    frame = pl.from_pandas(PANDAS_TABLE[["category", "nullable", "single", "maybe"]]).with_columns(empty=None)
    frame.write_csv(tmp_path / "table.csv")
    assert_frame_equal(read_frame(frame), read_table(tmp_path / "table.csv").frame)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"x": [1, 2]}, index=[5, 3]), ["x"]),
        (pd.DataFrame({"x": [1, 2]}, index=["P1", "P1"]), ["(unnamed 1)", "x"]),
        (pd.DataFrame({"id": [4, 5], "x": [1, 2]}).set_index("id", drop=False), ["id", "x"]),
        (pd.DataFrame({"id": [4], "visit": [1], "x": [1]}).set_index(["id", "visit"]), ["id", "visit", "x"]),
        (pd.DataFrame({("x", "mean"): [1], ("y", ""): [1]}), ["x_mean", "y"]),
    ],
)
def test_pandas_index_and_labels_become_column_names(frame, expected):
    assert read_frame(frame).columns == expected


def test_repeated_ids_in_unnamed_index_are_not_counted_as_different_people(tmp_path):
    visits = pd.concat([create_answers(40).to_pandas().assign(visit=number) for number in range(3)])
    visits.index = [f"P{number:03}" for number in visits.index]
    with pytest.raises(InputError, match="40 values repeat over 120 rows"):
        add_screening(tmp_path, visits, name="visits")
    assert "40 people" in add_screening(tmp_path, visits.rename_axis("patient_id"), name="visits").summary


def test_add_screening_accepts_integer_labels_and_values(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({0: rng.random(60), 1: rng.random(60), 2: rng.choice([1, 2], 60)})
    result = add_screening(tmp_path, frame, name="array", label=2, positive=2, features=frame.columns[:2])
    assert f"60 kept ({(frame[2] == 2).sum()} positive)" in result.summary
    assert list(load_study(tmp_path).screening.features) == ["0", "1"]


def test_float32_score_at_threshold_is_positive(tmp_path):
    frame = pd.DataFrame({"label": [True, False], "score": np.array([0.7, 0.2], np.float32)})
    add_predictions(tmp_path, frame, name="model", threshold=0.7)
    predictions, _ = read_import(load_study(tmp_path).imports[0])
    assert predictions["predicted"].to_list() == [1, 0]


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (create_answers(50), None, "needs a name"),
        (create_answers(50).drop("A7"), "clinic", "^Frame 'clinic': .*'A7'"),
        (create_answers(50).clear(), "clinic", "no rows"),
        (pd.DataFrame(), "clinic", "no columns"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "clinic", "must be unique"),
        (pl.DataFrame({"x": [[1, 2]]}), "clinic", "column 'x': .*List"),
        ([create_answers(50)] * 2, "clinic", "names one table"),
        (np.zeros((2, 2)), "clinic", "but got ndarray"),
        ([], None, "at least one table"),
    ],
)
def test_rejected_frame_leaves_no_file(tmp_path, monkeypatch, data, name, message):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(InputError, match=message):
        add_screening(tmp_path / "lake", data, name=name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["../../escape", "/absolute", "a|b\\c", "x" * 300])
def test_frame_is_private_and_name_is_not_a_path(tmp_path, name):
    result = add_screening(tmp_path / "project" / "lake", create_answers(50), name=name)
    (path,) = list_saved_frames(tmp_path / "project" / "lake")
    assert result.sources == {name: path}
    assert all(file.is_relative_to(tmp_path / "project" / "lake") for file in read_files(tmp_path))
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_replacement_deletes_previous_frame_only_if_accepted(tmp_path, monkeypatch):
    add_screening(tmp_path, create_answers(50), name="clinic")
    add_screening(tmp_path, create_answers(50), name="clinic")
    before, (previous_path,) = read_files(tmp_path), list_saved_frames(tmp_path)
    with pytest.raises(InputError, match="A7"):
        add_screening(tmp_path, create_answers(60).drop("A7"), name="clinic")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("asd_pd_assets.api.registration.add_sources", lambda *arguments: 1 / 0)
        add_screening(tmp_path, create_answers(60), name="clinic")
    assert read_files(tmp_path) == before
    result = add_screening(tmp_path, create_answers(60), name="clinic")
    assert result.replaced == {"clinic": previous_path}
    assert list_saved_frames(tmp_path) == [result.sources["clinic"]] != [previous_path]


def test_remove_source_deletes_only_unused_saved_frames(tmp_path, run_cli):
    lake, table = Lake(tmp_path / "lake"), create_answers(50)
    add_screening(lake, table, name="clinic")
    saved_path = add_predictions(lake, table, name="rule", label="label", prediction="A1").sources["rule"]
    user_path = lake.frames / "user.parquet"
    table.write_parquet(user_path)
    add_predictions(lake, user_path, label="label", prediction="A2")
    assert remove_source(lake, "clinic") == ["rule", "user"]
    assert saved_path.exists()
    run_cli("remove", "rule")
    assert remove_source(lake, "user") == []
    assert list(lake.frames.iterdir()) == [user_path]


def test_speech_frame_resolves_audio_from_working_directory_and_moves_with_lake(tmp_path, monkeypatch):
    project = tmp_path / "project"
    manifest = pd.read_csv(write_manifest(project / "clinic.csv"))
    monkeypatch.chdir(project)
    result = add_speech("lake", manifest.rename(columns={"path": "clip"}), name="a", columns={"path": "clip"})
    assert "6 patients and 6 controls" in result.summary and str(result.sources["a"]) in result.summary
    monkeypatch.chdir(tmp_path)
    moved = project.rename(tmp_path / "moved")
    _, files = read_speech_sources(*load_study(moved / "lake").speech.sources)
    assert {Path(path).resolve() for path in files["path"]} == set(moved.glob("clinic/*.wav"))


@pytest.mark.slow
def test_frame_gives_results_of_csv_and_is_not_retrained(tmp_path):
    frame = create_answers(240).to_pandas().astype({"A1": bool, "sex": "category", "age": "Int64"})
    frame["bmi"] = np.random.default_rng(0).normal(25, 4, 240).astype(np.float32)
    frame.loc[::7, "bmi"] = np.nan
    frame.to_csv(tmp_path / "clinic.csv", index=False)
    options = {"name": "clinic/2027", "all_features": True, "groups": ["sex", "ethnicity"]}
    lakes = Lake(tmp_path / "frame"), Lake(tmp_path / "csv")
    for lake, data in zip(lakes, (frame, tmp_path / "clinic.csv"), strict=True):
        add_screening(lake, data, **options)
        shrink_study(lake.root, ["logistic"])
        set_setting(lake, "screening.grids.logistic.C", [1])
        refresh(lake.root, workers=1)
    for name in RESULT_TABLES:
        actual, expected = (lake.table(name) for lake in lakes)
        assert actual.height
        assert_frame_equal(actual, expected, check_exact=True)
    assert all(len(lakes[0].table(name).to_pandas().columns) for name in get_all_tables())
    add_screening(lakes[0], frame.copy(), **options)
    assert plan_run(lakes[0]).to_pandas().empty
    assert plan_run(shutil.copytree(lakes[0].root, tmp_path / "copy")).is_empty()


@pytest.mark.slow
def test_speech_frame_gives_results_of_csv_and_can_be_scored(tmp_path, monkeypatch):
    path = write_manifest(tmp_path / "clinic.csv", 6, 8, later=2)
    monkeypatch.chdir(tmp_path)
    summaries, scores = [], []
    for lake, data in (("frame", pd.read_csv(path)), ("csv", path)):
        add_speech(lake, data, name="clinic")
        set_setting(lake, "speech.seeds", [0])
        set_setting(lake, "speech.settings", ["all_pd"])
        shrink_study(lake)
        refresh(lake, assets=["speech/speech_summary"])
        summaries.append(Lake(lake).table("speech_summary"))
        scores.append(score_files(lake, data, model="recording_conditions", fold=1))
    assert summaries[0].height and scores[0].height == 16
    assert_frame_equal(*summaries)
    assert_frame_equal(*scores)
