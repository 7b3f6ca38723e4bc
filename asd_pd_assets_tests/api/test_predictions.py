import polars as pl
import pytest

from asd_pd_assets import InputError, Lake, add_predictions, refresh
from asd_pd_assets.sources.imported import infer_import_source, read_import
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.shared_data import require_shared_path

TABLE = pl.DataFrame(
    {
        "Patient ID": ["007", "007", "008", "009"],
        "Gender": ["F", "f", "M", None],
        "y_true": ["Yes", "yes", "NO", "no"],
        "Probability": [0.9, 0.4, 0.5, 0.1],
    }
)


@pytest.mark.parametrize("writer_name", ["write_csv", "write_parquet", "write_excel"])
def test_infer_import_source_detects_columns_in_every_format(tmp_path, writer_name):
    getattr(TABLE, writer_name)(tmp_path / "My modèl.xlsx")
    source = infer_import_source(tmp_path / "My modèl.xlsx")
    predictions, groups = read_import(source)
    assert (source.name, source.threshold) == ("my_model", 0.5)
    assert predictions.select("subject", "label", "predicted").rows() == [
        ("007", 1, 1),
        ("007", 1, 0),
        ("008", 0, 1),
        ("009", 0, 0),
    ]
    assert groups.rows() == [("007", "sex", "female"), ("008", "sex", "male"), ("009", "sex", None)]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.rename({"y_true": "ill"}), {}, "Name them with --label"),
        (TABLE.with_columns(label=1), {}, "could be any of"),
        (TABLE.with_columns(pl.col("Probability") * 10), {}, "--threshold"),
        (TABLE.with_columns(Probability=pl.Series([0.1, None, 0.2, 0.3])), {}, "row 3"),
        (TABLE, {"name": "a/b"}, "--name takes"),
        (TABLE, {"threshold": float("nan")}, "finite"),
        (TABLE, {"references": ["tall"]}, "sex: .female"),
    ],
)
def test_add_predictions_rejects_ambiguous_file_without_creating_lake(tmp_path, table, options, message):
    table.write_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=message):
        add_predictions(tmp_path / "lake", tmp_path / "a.csv", **options)
    assert not (tmp_path / "lake").exists()


def test_add_predictions_numbers_files_with_equal_names(tmp_path):
    for directory in ("a", "b", "b"):
        (tmp_path / directory).mkdir(exist_ok=True)
        TABLE.write_csv(tmp_path / directory / "model.csv")
        add_predictions(tmp_path / "lake", tmp_path / directory / "model.csv", references=["Gender=M"])
    study = load_study(tmp_path / "lake")
    assert [source.name for source in study.imports] == ["model", "model_2"]
    assert study.fairness.references == {"sex": "male"}


@pytest.mark.parametrize("references", [{"Gender": "M"}, "M", ["male"]])
def test_add_predictions_accepts_references_in_any_form(tmp_path, references):
    add_predictions(tmp_path, TABLE, name="model", references=references)
    assert load_study(tmp_path).fairness.references == {"sex": "male"}


@pytest.mark.slow
def test_add_predictions_imports_file_and_directory(tmp_path):
    compas = require_shared_path("data/fairness/compas_scores.csv")
    add_predictions(
        tmp_path, compas, label="two_year_recid", score="decile_score", threshold=5, groups=["race"]
    )
    add_predictions(
        tmp_path, require_shared_path("data/speech/reca_pd_predictions/run_5seeds_all"), name="reca"
    )
    refresh(tmp_path, assets=["imported/predictions"])
    predictions, scores = Lake(tmp_path).table("predictions"), pl.read_csv(compas)["decile_score"]
    assert (
        predictions.filter(model="compas_scores")["predicted"].to_list() == (scores >= 5).cast(int).to_list()
    )
    assert set(predictions.filter(cohort="reca", benchmark="imported")["task"]) == {"ddk", "vowel"}
    assert set(Lake(tmp_path).table("models").select("model", "status").rows()) == {
        ("compas_scores", "ok"),
        ("reca", "ok"),
    }
