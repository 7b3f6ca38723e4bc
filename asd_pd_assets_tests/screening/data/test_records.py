from itertools import permutations

import numpy as np
import polars as pl
import pytest

from asd_pd_assets.errors import InputError
from asd_pd_assets.screening.data.records import extract_subject_groups
from asd_pd_assets.screening.data.row_codes import encode_rows
from asd_pd_assets_tests.factories.records import (
    FEATURES,
    clean_records,
    count_cohort_records,
    count_rows_by,
    create_answers,
    create_constant_block,
    create_screening_data,
    write_study_sources,
)
from asd_pd_assets_tests.shared_data import require_shared_path


def test_encode_rows_gives_equal_codes_only_to_equal_rows():
    rng = np.random.default_rng(0)
    columns = {f"c{n}": [[None, 0.0, 1.5][i] for i in rng.integers(3, size=40)] for n in range(70)}
    distinct = pl.DataFrame({**columns, "text": [None, "a", "b", "é"] * 10})
    for names in (["c0", "text"], distinct.columns):
        rows = distinct[rng.integers(40, size=300)].select(names)
        assert (
            len(set(zip(encode_rows(rows, names), rows.rows(), strict=True)))
            == rows.n_unique()
            == encode_rows(rows, names).max() + 1
        )


def test_duplicates_are_rejected_from_later_source_only(tmp_path):
    first = create_answers(40, ages=(2, 5))
    duplicates = first[:3].with_columns(pl.col("ethnicity").str.to_uppercase().str.replace(" ", "-"))
    tables = {
        "first": pl.concat([first, first[:2]]),
        "second": pl.concat([create_answers(30, 1, ages=(6, 9)), duplicates]),
    }
    _, rejects = clean_records(write_study_sources(tmp_path, tables), "paper")
    assert rejects.select("source", "row", "reason").rows() == [
        ("second", row, "duplicate") for row in (32, 33, 34)
    ]
    assert rejects["detail"][0] == "The same record is row 2 of first."


@pytest.mark.parametrize("order", list(permutations(["original", "padded"])))
def test_strict_protocol_rejects_exactly_copied_and_constant_blocks(tmp_path, order):
    original = create_answers(120, ages=(1, 3))
    padded = pl.concat(
        [
            create_answers(60, 1, ages=(8, 11)),
            original.with_columns(pl.col("age") + 4),
            create_constant_block(150),
        ]
    )
    tables = {"original": original, "padded": padded}
    study = write_study_sources(tmp_path, {name: tables[name] for name in order})
    _, rejects = clean_records(study)
    assert count_rows_by(rejects, "source", "reason") == {
        ("padded", "copied_block"): 120,
        ("padded", "constant_block"): 150,
    }
    assert rejects["row"].to_list() == list(range(62, 332))
    assert set(clean_records(study, "paper")[1]["reason"]) <= {"duplicate"}


@pytest.mark.parametrize(("length", "reject_count"), [(49, 0), (50, 50)])
def test_copied_block_requires_50_rows(tmp_path, length, reject_count):
    first = create_answers(200, ages=(1, 3))
    second = pl.concat([create_answers(30, 1), first[70 : 70 + length], create_answers(30, 2)]).with_columns(
        age=9
    )
    assert (
        clean_records(write_study_sources(tmp_path, {"first": first, "second": second}))[1].height
        == reject_count
    )


@pytest.mark.parametrize(("length", "patterns", "reject_count"), [(99, 2, 0), (100, 2, 100), (130, 1, 130)])
def test_constant_block_requires_100_rows_and_excludes_adjacent_rows(
    tmp_path, length, patterns, reject_count
):
    table = pl.concat(
        [create_answers(50), create_constant_block(length, patterns=patterns), create_answers(50, 1)]
    )
    assert clean_records(write_study_sources(tmp_path, {"a": table}))[1].height == reject_count


@pytest.mark.parametrize(
    "keys", [FEATURES, FEATURES[::-1], ["sex", *FEATURES], [pl.sum_horizontal(FEATURES)]]
)
@pytest.mark.parametrize("descending", [False, True])
def test_sources_sorted_by_answers_have_no_rejects(tmp_path, keys, descending):
    tables = {
        name: create_answers(8000, seed, ages=ages)
        for name, seed, ages in (("a", 0, (2, 5)), ("b", 1, (6, 9)))
    }
    ordered = {name: table.sort(keys, descending=descending) for name, table in tables.items()}
    assert clean_records(write_study_sources(tmp_path, ordered))[1].is_empty()


def test_source_with_dominant_pattern_has_no_rejects(tmp_path):
    is_modal = pl.Series(np.random.default_rng(0).random(5000) < 0.98)
    table = create_answers(5000).with_columns(
        pl.when(is_modal).then(0).otherwise(name).alias(name) for name in FEATURES
    )
    assert clean_records(write_study_sources(tmp_path, {"a": table}))[1].is_empty()


def test_sources_with_few_features_have_no_duplicates(tmp_path):
    tables = {name: create_answers(300, seed).select("A1", "A2", "label") for seed, name in enumerate("ab")}
    study = write_study_sources(
        tmp_path, tables, features={"A1": "binary", "A2": "binary"}, cohorts={"all": {}}
    )
    assert clean_records(study)[1].is_empty()


def test_subject_groups_have_one_value_per_attribute(tmp_path):
    table = create_answers(3).with_columns(
        subject=pl.lit("007"),
        age=pl.Series([10, 9, 11]),
        sex=pl.Series(["f", None, "F"]),
        ethnicity=pl.Series(["a", "b", "a"]),
    )
    groups = extract_subject_groups(clean_records(write_study_sources(tmp_path, {"a": table}))[0], ())
    assert groups.rows() == [("007", "sex", "female"), ("007", "ethnicity", None), ("007", "age", "9")]


def test_uci_record_counts():
    records, rejects = clean_records(create_screening_data(*require_shared_path("data/aq10/uci").iterdir()))
    assert count_cohort_records(records) == {
        "child": (288, 139),
        "adolescent": (104, 63),
        "adult": (701, 189),
    }
    assert count_rows_by(rejects, "reason") == {"invalid_age": 7}


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (0, 1, 2, 4, 3), (3, 4, 0, 1, 2), (4, 3, 2, 1, 0)])
def test_uci_and_supplement_record_counts(order):
    paths = [
        *sorted(require_shared_path("data/aq10/uci").iterdir()),
        *sorted(require_shared_path("data/aq10/supplement").iterdir()),
    ]
    study = create_screening_data(*(paths[index] for index in order))
    records, rejects = clean_records(study)
    assert count_cohort_records(records) == {
        "child": (1342, 867),
        "adolescent": (104, 63),
        "adult": (701, 189),
    }
    assert count_rows_by(rejects.filter(source="data_csv.csv"), "reason") == {
        "copied_block": 1054,
        "constant_block": 931,
    }
    paper = count_cohort_records(clean_records(study, "paper")[0])
    assert 2490 <= paper["child"][0] <= 2493 and (paper["adolescent"], paper["adult"]) == (
        (831, 448),
        (781, 232),
    )


def test_v3_baseline_record_counts():
    records, _ = clean_records(create_screening_data(require_shared_path("baselines/v3_items.csv")), "paper")
    assert count_cohort_records(records) == {
        "child": (2516, 1509),
        "adolescent": (831, 448),
        "adult": (701, 189),
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("adult_kaggle_floats.csv", (701, 189)),
        ("adolescent_pandas_index.csv", (104, 63)),
        ("three_cohorts_reordered.xlsx", (1093, 391)),
        ("adult_csv_named_arff.arff", (701, 189)),
        # This copy imputes the four missing ages with 6, so it has four more records than the UCI file.
        ("child_recoded_columns_dropped.csv", (292, 141)),
        ("kaggle_autismdiagnosis_train.csv", (767, 151)),
    ],
)
def test_user_saved_tables_have_expected_counts(name, expected):
    records, _ = clean_records(create_screening_data(require_shared_path(f"data/aq10/as_saved/{name}")))
    assert (records.height, records["label"].sum()) == expected
    assert records["sex"].count() == (0 if "recoded" in name else records.height)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("adolescent_headerless.arff", "no column names"), ("kaggle_train_merge_conflict.csv", "line 802")],
)
def test_malformed_user_saved_tables_are_rejected(name, cause):
    with pytest.raises(InputError, match=cause):
        clean_records(create_screening_data(require_shared_path(f"data/aq10/as_saved/{name}")))
