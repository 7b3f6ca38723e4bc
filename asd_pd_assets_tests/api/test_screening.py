import numpy as np
import polars as pl
import pytest

from asd_pd_assets import InputError, Lake, add_screening, refresh
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.factories.lakes import run_sql
from asd_pd_assets_tests.factories.records import FEATURES, clean_records, count_rows_by, create_answers
from asd_pd_assets_tests.factories.visits import write_table


@pytest.fixture
def add_table(tmp_path):
    def add_table(table, name="a.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        table.write_csv(path)
        add_screening(tmp_path / "lake", [path], **options)
        return load_study(tmp_path / "lake").screening

    return add_table


def create_clinic_table(row_count=400):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": range(row_count),
            "Patient": [f"{number // 2:04}" for number in range(row_count)],
            "Site": np.repeat(["North/East", "Zürich"], row_count // 2),
            "Age": rng.integers(40, 90, row_count),
            "BMI": [None, *rng.normal(25, 4, row_count - 1)],
            "bmi": rng.random(row_count),
            "smoker": rng.choice(["yes", "no", "?"], row_count),
            "source": rng.choice(["gp", "ward", "self"], row_count),
            "insurance": np.repeat(rng.choice(["=1+1", "<script>"], row_count // 2), 2),
            "status": rng.choice(["ill", "well"], row_count),
        }
    )


CLINIC_OPTIONS = {
    "label": "status",
    "positive": "ill",
    "groups": ["insurance"],
    "cohort": "site",
    "subject": "patient",
}


def test_add_screening_returns_column_mapping_and_prints_nothing(tmp_path, capsys):
    path = write_table(tmp_path, create_answers(50).rename({"age": "Alter", "sex": "Gender"}), "a.csv")
    result = add_screening(str(tmp_path / "lake"), str(path), columns={"age": "alter"})
    assert capsys.readouterr().out == ""
    assert "50 rows read, 50 kept" in result.summary and "age = Alter, sex = Gender" in result.summary
    assert repr(result) == f"{result.summary}\nAdded 'a.csv'."
    assert (result.sources, result.replaced) == ({"a.csv": path}, {})
    study = load_study(tmp_path / "lake").screening
    assert [source.name for source in study.sources] == ["a.csv"]
    assert study.has_age_cohorts and study.is_questionnaire


def test_add_screening_registers_nothing_if_any_file_is_invalid(tmp_path):
    create_answers(50).write_csv(tmp_path / "good.csv")
    create_answers(50).drop("A7").write_csv(tmp_path / "bad.csv")
    with pytest.raises(InputError, match=r"bad\.csv.*'A7'"):
        add_screening(tmp_path / "lake", [tmp_path / "good.csv", tmp_path / "bad.csv"])
    assert not (tmp_path / "lake").exists()


def test_add_screening_numbers_equal_file_names_and_replaces_same_file(add_table):
    add_table(create_answers(50), "north/a.csv")
    add_table(create_answers(50, 1), "south/a.csv")
    study = add_table(create_answers(60, 1), "south/a.csv")
    assert [(source.name, source.path.parent.name) for source in study.sources] == [
        ("a.csv", "north"),
        ("a.csv_2", "south"),
    ]


def test_add_screening_uses_one_cohort_without_ages_or_items(add_table):
    assert add_table(create_answers(50).drop("age")).cohort_names == ("all",)
    assert (
        clean_records(add_table(create_clinic_table(), label="status", positive="ill", features=["Age"]))[
            0
        ].height
        == 400
    )


def test_add_screening_excludes_total_score_from_features(add_table):
    table = create_answers(50).with_columns(result=pl.sum_horizontal(FEATURES))
    with pytest.raises(InputError, match="never a feature"):
        add_table(table, features=["A1", "result"])
    assert list(add_table(table, all_features=True, groups=["sex", "ethnicity"]).features) == [
        *FEATURES,
        "age_feature",
    ]


def test_add_screening_accepts_coded_sex_as_group(add_table):
    study = add_table(create_answers(50).with_columns(sex=pl.int_range(50) % 2), groups=["sex"])
    assert count_rows_by(clean_records(study)[0], "group_sex_code") == {"0": 25, "1": 25}


def test_add_screening_rejects_table_that_conflicts_with_study(add_table):
    add_table(create_answers(50))
    with pytest.raises(InputError, match="in the study already"):
        add_table(create_clinic_table(), "b.csv", all_features=True, **CLINIC_OPTIONS)


@pytest.mark.parametrize("option", [{"groups": ["Patient"]}, {"cohort": "Patient"}])
def test_add_screening_rejects_too_many_groups_or_cohorts(add_table, option):
    with pytest.raises(InputError, match="the limit is"):
        add_table(create_clinic_table(600), label="status", positive="ill", features=["BMI"], **option)


def test_add_screening_infers_features_cohorts_and_groups(add_table):
    study = add_table(create_clinic_table(), all_features=True, **CLINIC_OPTIONS)
    assert study.features == {
        "Age_feature": "continuous",
        "BMI": "continuous",
        "bmi_feature": "continuous",
        "smoker": "binary",
        "source_feature": "categorical",
    }
    records, _ = clean_records(study)
    assert count_rows_by(records, "cohort") == {"north_east": 200, "zurich": 200}
    assert records["subject"][0] == "0000" and records["BMI"][0] is None
    assert records["bmi_feature"].to_list() == create_clinic_table()["bmi"].to_list()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["A1"], "all_features": True}, "both were given"),
        ({"label": "label", "columns": {"label": "A1"}}, "label column is given twice"),
        ({"age_unit": "weeks"}, "--age-unit: .* but got 'weeks'"),
    ],
)
def test_add_screening_rejects_invalid_options(add_table, options, message):
    with pytest.raises(InputError, match=message):
        add_table(create_answers(50), **options)


@pytest.mark.slow
def test_refresh_stores_general_table_and_skips_folds_of_small_cohort(add_table, tmp_path):
    add_table(
        pl.concat([create_clinic_table(), create_clinic_table(4).with_columns(Site=pl.lit("Tiny"))]),
        all_features=True,
        **CLINIC_OPTIONS,
    )
    lake = tmp_path / "lake"
    refresh(lake, assets=["screening/data_audits", "screening/sources/data_audits"])
    assert count_rows_by(Lake(lake).table("screening_folds"), "cohort") == {"north_east": 200, "zurich": 200}
    assert set(Lake(lake).table("subject_groups").filter(attribute="insurance")["value"].drop_nulls()) == {
        "=1+1",
        "<script>",
    }
    assert run_sql(lake, "SELECT count(bmi) AS bmi, count(DISTINCT source) AS n FROM screening_records") == [
        {"bmi": 402, "n": 1}
    ]
