import numpy as np
import polars as pl
import pytest

from asd_pd_assets.evaluation.bootstrap import Estimate
from asd_pd_assets.evaluation.comparisons import compute_comparisons
from asd_pd_assets.evaluation.differences import PairwiseDifferences
from asd_pd_assets.evaluation.estimation import iter_model_samples
from asd_pd_assets.evaluation.leaderboard import build_leaderboard
from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.evaluation.statistics import compute_auc
from asd_pd_assets.lake.tables import evaluation as tables
from asd_pd_assets.lake.tables.core import DATA_AUDITS
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets.study.study import Study
from asd_pd_assets_tests.factories.predictions import (
    create_models_table,
    create_predictions,
    create_speech_predictions,
    simulate_calibrated_scores,
)
from asd_pd_assets_tests.factories.tables import pad_frame

SETTINGS = EvaluationSettings(bootstrap_samples=500)


def build_leaderboard_rows(rows, controls=(), settings=SETTINGS, **optional_tables):
    models = create_models_table(rows, controls)
    metrics = tables.METRICS.conform_frame(compute_metrics(rows, settings), {})
    comparisons = tables.COMPARISONS.conform_frame(compute_comparisons(rows, models, settings), {})
    leaderboard = tables.LEADERBOARD.conform_frame(
        build_leaderboard(metrics, comparisons, models, settings, **optional_tables), {}
    )
    return {row["model"]: row for row in leaderboard.iter_rows(named=True)}


def test_leaderboard_ranks_models_and_flags_ties():
    rng, label = np.random.default_rng(0), np.arange(400) % 2
    good = simulate_calibrated_scores(rng, label, 2.5)
    one_score_changed = np.concatenate([[0.9], good[1:]])
    scores = {
        "good": good,
        "duplicate": good,
        "similar": one_score_changed,
        "poor": simulate_calibrated_scores(rng, label, 0.3),
        "all": label * 0 + 1,
    }
    leaderboard = build_leaderboard_rows(
        pl.concat([create_predictions(label, score, model=name) for name, score in scores.items()]),
        ["all"],
        SETTINGS.model_copy(update={"rank_screening_by": "f1"}),
    )
    columns = ("rank", "tied_with_best", "beats_controls", "control")
    assert {name: tuple(row[column] for column in columns) for name, row in leaderboard.items()} == {
        "good": (1, True, True, False),
        "duplicate": (1, True, True, False),
        "similar": (3, True, True, False),
        "all": (4, False, None, True),
        "poor": (5, False, False, False),
    }
    assert leaderboard["poor"]["f1_all_positive"] == pytest.approx(2 / 3)


def test_leaderboard_ranks_by_log_loss_and_skips_scores_that_are_not_probabilities():
    rng, label = np.random.default_rng(0), np.arange(400) % 2
    score = simulate_calibrated_scores(rng, label)
    scores = {
        "calibrated": score,
        "shrunk": 0.4 + score / 5,
        "constant": score * 0 + 0.5,
        "margin": score * 9,
    }
    rows = pl.concat([create_predictions(label, score, model=name) for name, score in scores.items()])
    leaderboard = build_leaderboard_rows(rows, ["constant"])
    columns = ("rank", "tied_with_best", "beats_controls")
    assert {name: tuple(row[column] for column in columns) for name, row in leaderboard.items()} == {
        "calibrated": (1, True, True),
        "shrunk": (2, False, True),
        "constant": (3, False, None),
        "margin": (None, None, None),
    }
    assert "needs scores that are probabilities" in leaderboard["margin"]["note"]
    assert leaderboard["constant"]["log_loss"] == pytest.approx(np.log(2))
    assert leaderboard["calibrated"]["sensitivity"] == pytest.approx(np.mean(score[label == 1] >= 0.5))
    assert build_leaderboard_rows(rows.filter(model="margin"))["margin"]["ranked_by"] == "auc"
    assert (
        build_leaderboard_rows(rows.with_columns(benchmark=pl.lit("imported")))["shrunk"]["ranked_by"] == "f1"
    )


@pytest.mark.parametrize(
    ("protocol", "evaluation", "expected"),
    [
        ("strict", {}, "log_loss"),
        ("paper", {}, "f1"),
        ("paper", {"evaluation": {"seed": 1}}, "f1"),
        ("paper", {"evaluation": {"rank_screening_by": "log_loss"}}, "log_loss"),
    ],
)
def test_default_ranking_metric_depends_on_the_protocol(protocol, evaluation, expected):
    study = Study.model_validate({"screening": {"protocol": protocol}} | evaluation)
    assert study.evaluation.rank_screening_by == expected


def test_model_beaten_by_a_comparator_cannot_be_the_best():
    rng, label = np.random.default_rng(3), np.arange(200) % 2
    score = simulate_calibrated_scores(rng, label)
    scores = {
        "first": simulate_calibrated_scores(rng, label, 1.7),
        "comparator": score,
        "worse_copy": score + 0.03 * (1 - label - score),
    }
    rows = pl.concat([create_predictions(label, score, model=name) for name, score in scores.items()])
    comparisons = compute_comparisons(rows, create_models_table(rows), SETTINGS)
    assert comparisons.filter(metric="log_loss", model="worse_copy")[
        "against", "other_model", "outcome"
    ].rows() == [
        ("best", "first", "tied"),
        ("comparator", "comparator", "worse"),
    ]
    assert [row["tied_with_best"] for row in build_leaderboard_rows(rows).values()] == [True, True, False]


@pytest.mark.parametrize(("model_count", "expected"), [(2, 1.96), (3, 1.96), (6, 2.23), (11, 2.45)])
def test_critical_value_matches_dunnetts_one_sided_table(model_count, expected):
    draws = np.random.default_rng(0).normal(0, np.sqrt(0.5), (model_count, 20_000))
    differences = PairwiseDifferences(list(map(Estimate, draws)), 0.95, is_loss=True)
    result = differences.compare_pair(0, 1, differences.compute_hsu_null(0))
    assert result["ci_high"] - result["difference"] == pytest.approx(expected, abs=0.04)


def test_comparison_of_three_errors_with_none_is_tied():
    label = np.arange(140) % 2
    three_errors = np.concatenate([1 - label[:3], label[3:]])
    rows = pl.concat(
        [create_predictions(label, label, model="perfect"), create_predictions(label, three_errors)]
    )
    assert set(compute_comparisons(rows, create_models_table(rows), SETTINGS)["outcome"]) == {"tied"}


def test_paired_comparison_detects_a_difference_despite_overlapping_intervals():
    rng, label = np.random.default_rng(1), np.arange(600) % 2
    noise = rng.normal(size=600)
    rows = [
        create_predictions(
            label, simulate_calibrated_scores(rng, label, separation, noise), model=str(separation)
        )
        for separation in (1.0, 1.15)
    ]
    comparisons = compute_comparisons(pl.concat(rows), create_models_table(pl.concat(rows)), SETTINGS).filter(
        metric="auc"
    )
    leaderboard = build_leaderboard_rows(pl.concat(rows))
    assert leaderboard["1.0"]["auc_high"] > leaderboard["1.15"]["auc"]
    assert comparisons.select("model", "outcome").rows() == [("1.0", "worse")]


def test_leaderboard_does_not_rank_a_model_with_missing_folds():
    rng = np.random.default_rng(2)
    incomplete_rows = create_speech_predictions(rng, separation=4, model="partial").filter(pl.col("fold") < 4)
    leaderboard = build_leaderboard_rows(pl.concat([incomplete_rows, create_speech_predictions(rng)]))
    assert (leaderboard["m"]["rank"], leaderboard["m"]["ranked_by"], leaderboard["partial"]["rank"]) == (
        1,
        "auc",
        None,
    )
    assert "only 3 of the folds" in leaderboard["partial"]["note"]


def test_leaderboard_marks_a_cohort_with_a_flagged_block_unreliable():
    audit = {"audit": "copied_block", "cohort": "adult", "flagged": True, "detail": "Rows are copied."}
    leaderboard = build_leaderboard_rows(
        create_predictions([0, 1], [0.2, 0.8]), audits=pad_frame(DATA_AUDITS, pl.DataFrame([audit]), {})
    )
    assert (leaderboard["m"]["unreliable"], leaderboard["m"]["unreliable_reason"]) == (
        True,
        "Rows are copied.",
    )


def test_leaderboard_is_empty_without_predictions():
    assert build_leaderboard_rows(create_predictions([0], [0.5]).clear()) == {}


@pytest.mark.parametrize("cases_per_fold", [3, 6, 40])
def test_nested_auc_has_twice_the_variance_of_independent_cases_in_small_folds(cases_per_fold):
    rng, settings = np.random.default_rng(0), EvaluationSettings(bootstrap_samples=300)
    label = np.tile(np.arange(cases_per_fold + 150) < cases_per_fold, 5).astype(int)
    variances = []
    for _ in range(12):
        rows = create_predictions(label, rng.random(len(label))).with_columns(
            fold=pl.int_range(pl.len()) // (len(label) // 5), final_threshold=0.5
        )
        (sample,) = iter_model_samples(rows, ("model",), settings)
        auc = sample.estimate_fold_mean(compute_auc)["auc"]
        variances.append(auc.scale_deviations(sample.compute_small_fold_scale()).draws[1:].var())
    mann_whitney_variance = (cases_per_fold + 151) / (12 * cases_per_fold * 150) / 5
    assert 1.75 < np.mean(variances) / mann_whitney_variance < 2.65  # Pseudo-observations add some.
