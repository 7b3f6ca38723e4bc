import numpy as np
import polars as pl
import pytest

from asd_pd_assets import Lake, add_predictions, refresh, remove_source
from asd_pd_assets.evaluation.imports import find_test_sets
from asd_pd_assets.report.contents import build_sections
from asd_pd_assets_tests.factories.predictions import (
    create_predictions,
    create_subject_groups,
    simulate_calibrated_scores,
)
from asd_pd_assets_tests.factories.results import create_results, join_sentences

ROW_NUMBERS = np.arange(1, 201)
IDS = np.array([f"mrn-{number * 37}" for number in ROW_NUMBERS])
LABEL, OTHER_LABEL = np.random.default_rng(0).integers(0, 2, (2, 200))
SORTED, ALTERNATING = ROW_NUMBERS > 100, ROW_NUMBERS % 2


def create_import(name, label, subject=ROW_NUMBERS, separation=1.5):
    score = simulate_calibrated_scores(np.random.default_rng(list(name.encode())), label, separation)
    return create_predictions(label, score, subject=subject, benchmark="imported", cohort=name, model=name)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((ROW_NUMBERS, LABEL, None), (ROW_NUMBERS, LABEL, None), True),
        ((ROW_NUMBERS, LABEL, None), (ROW_NUMBERS, OTHER_LABEL, None), False),
        ((ROW_NUMBERS, SORTED, None), (ROW_NUMBERS, SORTED, None), False),
        ((ROW_NUMBERS, ALTERNATING, SORTED), (ROW_NUMBERS, ALTERNATING, SORTED), False),
        ((ROW_NUMBERS, SORTED, LABEL), (ROW_NUMBERS, SORTED, LABEL), True),
        ((ROW_NUMBERS, SORTED, LABEL), (ROW_NUMBERS, SORTED, OTHER_LABEL), False),
        ((IDS, SORTED, None), (IDS[::-1], SORTED[::-1], None), True),
        ((IDS, SORTED, LABEL), (IDS, SORTED, OTHER_LABEL), False),
        ((IDS, LABEL, None), (IDS, np.append(1 - LABEL[0], LABEL[1:]), None), False),
        ((IDS, LABEL, None), (IDS[1:], LABEL[1:], None), False),
    ],
)
def test_imports_share_a_test_set_only_if_that_is_no_coincidence(first, second, expected):
    imports = {"a": first, "b": second}
    predictions = pl.concat(create_import(name, label, ids) for name, (ids, label, _) in imports.items())
    groups = pl.concat(
        create_subject_groups(ids, sex=ids if sex is None else sex)
        .with_columns(cohort=pl.lit(name))
        .filter(sex is not None)
        for name, (ids, _, sex) in imports.items()
    )
    assert find_test_sets(predictions, groups)["test_set"].to_list() == ["a", "a" if expected else "b"]


def test_report_compares_imports_that_score_the_same_subjects():
    results = create_results(
        pl.concat(
            [
                create_import("poor", LABEL, separation=0.3),
                create_import("strong", LABEL, separation=3),
                create_import("elsewhere", OTHER_LABEL),
            ]
        )
    )
    sentences = join_sentences(results, "model")
    assert "The imports poor and strong score the same 200 people. By F1, strong ranks first." in sentences
    assert "Measurably worse: poor." in sentences
    assert sentences.count("The import ") == 3
    blocks = {
        getattr(block, "name", None): block for section in build_sections(results) for block in section.blocks
    }
    assert [row["Model"] for row in blocks["leaderboard imported poor"].rows] == ["strong", "poor"]
    assert blocks["comparisons imported poor"].rows[1]["Against the best"] == "worse"
    assert blocks["comparisons imported poor by auc"].rows[1]["Minus the best"] < -0.3
    assert [line.label.split(":")[0] for line in blocks["roc imported poor"].lines[:-1]] == ["strong", "poor"]
    assert "roc imported strong" not in blocks
    assert "roc imported elsewhere" in blocks


@pytest.mark.slow
def test_ranks_follow_added_and_removed_imports(tmp_path):
    def read_ranks():
        refresh(tmp_path, assets=["imported/leaderboard"], workers=1)
        return Lake(tmp_path).table("leaderboard")["cohort", "model", "test_set", "rank"].rows()

    def add_import(name, separation):
        frame = create_import(name, LABEL, IDS, separation)["subject", "label", "score"]
        add_predictions(tmp_path, frame.sample(fraction=1, shuffle=True), name=name, subject="subject")

    add_import("b", 1)
    assert read_ranks() == [("b", "b", "b", 1)]
    add_import("a", 3)
    assert read_ranks() == [("a", "a", "a", 1), ("b", "b", "a", 2)]
    comparison = Lake(tmp_path).table("comparisons").filter(metric="auc")
    assert comparison["cohort", "other_model", "outcome"].rows() == [("b", "a", "worse")]
    remove_source(tmp_path, "a")
    assert Lake(tmp_path).table("comparisons").is_empty()
    assert read_ranks() == [("b", "b", "b", 1)]
