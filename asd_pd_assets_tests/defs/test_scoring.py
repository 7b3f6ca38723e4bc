import numpy as np
import polars as pl
import pytest

from asd_pd_assets import InputError, Lake, add_screening, refresh, score_files
from asd_pd_assets.study.file import set_value
from asd_pd_assets_tests.factories.lakes import shrink_study
from asd_pd_assets_tests.factories.visits import write_table


def create_patients(seed):
    rng = np.random.default_rng(seed)
    age, smoking = rng.integers(20, 70, 300), rng.choice(["never", "former", "current"], 300)
    logit = (age - 45) / 8 + 2 * (smoking == "current") - 0.7
    return pl.DataFrame({"age": age, "smoking": smoking, "label": rng.logistic(logit) > 0})


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """The grid has only an excessive penalty, so the default variant is recommended."""
    directory = tmp_path_factory.mktemp("scoring")
    add_screening(directory / "lake", write_table(directory, create_patients(0)), all_features=True)
    shrink_study(directory / "lake", ["logistic"])
    set_value(directory / "lake", "screening.grids.logistic.C", [1e-6])
    refresh(directory / "lake", assets=["screening/recommendation"], workers=1)
    return directory / "lake"


def test_score_files_uses_recommended_variant(lake, tmp_path):
    path = write_table(tmp_path, create_patients(1))
    assert Lake(lake).table("recommendation")["variant"].item() == "default"
    assert set(score_files(lake, [path], model="logistic")["variant"]) == {"default"}
    assert set(score_files(lake, [path], model="logistic", variant="tuned")["variant"]) == {"tuned"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("smoking").replace("current", "smoker"), r"'smoking': row \d+ has 'smoker', which is not"),
        (pl.col("age") * 12, r"'age': row 2 has .* lie between 20 and (69|70)"),
        (pl.col("age") / 10, r"'age': row 2 has .* lie between 20 and (69|70)"),
    ],
    ids=["category", "months", "decades"],
)
def test_score_files_rejects_unseen_categories_and_other_units(lake, tmp_path, change, message):
    original = create_patients(1)
    changed = original.with_columns(change)
    path = write_table(tmp_path, changed)
    with pytest.raises(InputError, match=message):
        score_files(lake, [path], model="logistic")
    scored = score_files(lake, [path], model="logistic", extrapolate=True)
    expected = (changed["age"] != original["age"]) | (changed["smoking"] != original["smoking"])
    assert scored["extrapolated_features"].to_list() == expected.cast(int).to_list()


def test_score_files_accepts_missing_values_and_slight_extrapolation(lake, tmp_path):
    path = write_table(tmp_path, pl.DataFrame({"age": [75, None], "smoking": [None, "Never"]}))
    assert score_files(lake, [path], model="logistic")["missing_features"].to_list() == [1, 1]


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.lazy, pl.DataFrame.clone])
def test_score_files_scores_frame_like_csv(lake, tmp_path, convert):
    patients = create_patients(1)
    expected = score_files(str(lake), str(write_table(tmp_path, patients)), model="logistic")
    actual = score_files(Lake(lake), convert(patients), model="logistic")
    assert actual.drop("file").equals(expected.drop("file"))
    assert actual.to_pandas()["row"].tolist() == list(range(2, 302))


def test_score_files_names_invalid_frame_and_python_keyword(lake):
    frames = [create_patients(1), create_patients(1).with_columns(pl.col("age") * 12)]
    with pytest.raises(InputError, match=r"(?s)^frame 2, column 'age': row 2 .*extrapolate=True"):
        score_files(lake, frames, model="logistic")


def test_score_files_defaults_to_recommended_model(lake):
    patients = create_patients(1)
    assert score_files(lake, patients).equals(
        score_files(lake, patients, model="logistic", variant="default")
    )
    with pytest.raises(InputError, match="no recommended speech model"):
        score_files(lake, "voice.wav")


def test_score_files_passes_identifiers_through(lake, tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("age,smoking,Patient No,row,visit_id,lipid\n40,never,007,9,a,1.5\n50,former,,8,b,2.5\n")
    scores = score_files(lake, [path, create_patients(1).head(1)])
    assert scores.columns[:6] == ["file", "row", "Patient No", "input_row", "visit_id", "cohort"]
    assert scores[:, 1:5].rows() == [(2, "007", "9", "a"), (3, None, "8", "b"), (2, None, None, None)]
