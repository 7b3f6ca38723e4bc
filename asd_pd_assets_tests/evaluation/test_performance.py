import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics as sk

from asd_pd_assets.evaluation import curves
from asd_pd_assets.evaluation.calibration import compute_ece
from asd_pd_assets.evaluation.metrics import compute_log_losses, compute_roc_auc
from asd_pd_assets.evaluation.nested_rates import compute_rate_intervals
from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.lake.tables.evaluation import METRICS
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets_tests.factories.predictions import create_predictions, simulate_calibrated_scores
from asd_pd_assets_tests.shared_data import require_shared_path

SETTINGS = EvaluationSettings()


def compute_metric_rows(rows, settings=SETTINGS):
    return {
        row["metric"]: row
        for row in METRICS.conform_frame(compute_metrics(rows, settings), {}).iter_rows(named=True)
    }


def simulate_sample(seed, size=150):
    rng = np.random.default_rng(seed)
    label = (rng.random(size) < 0.4).astype(int)
    return label, simulate_calibrated_scores(rng, label).round(2).clip(0.01, 0.99)  # Rounding creates ties.


def fit_loess(x, y):
    """Return a local quadratic fit with span 0.75 at each `x`, without bins or interpolation."""
    fitted = {}
    for center in np.unique(x):
        distances = np.abs(x - center)
        weights = (1 - (distances / np.quantile(distances, 0.75, method="inverted_cdf")) ** 3).clip(0) ** 3
        fitted[center] = np.polyfit(x - center, y, 2, w=np.sqrt(weights))[-1]
    return np.array([fitted[center] for center in x])


@pytest.mark.parametrize(("seed", "size"), [(0, 30), (1, 150), (2, 3000)])
def test_metrics_match_scikit_learn_and_statsmodels(seed, size):
    label, score = simulate_sample(seed, size)
    predicted, logit = score >= 0.5, np.log(score / (1 - score))
    false_positive_rate, true_positive_rate, _ = sk.roc_curve(label, score, drop_intermediate=False)
    recall, specificity = sk.recall_score(label, predicted), sk.recall_score(label, predicted, pos_label=0)
    intercept_fit = sm.GLM(label, np.ones(size), sm.families.Binomial(), offset=logit).fit()
    score_std = np.linspace(0, 0.2, size)
    expected = {
        "accuracy": sk.accuracy_score(label, predicted),
        "precision": sk.precision_score(label, predicted),
        "recall": recall,
        "specificity": specificity,
        "balanced_accuracy": sk.balanced_accuracy_score(label, predicted),
        "f1": sk.f1_score(label, predicted),
        "f1_all_positive": sk.f1_score(label, np.ones(size)),
        "auc": sk.roc_auc_score(label, score),
        "specificity_at_sensitivity": 1 - false_positive_rate[true_positive_rate >= 0.9 - 1e-12][0],
        "ppv_at_prevalence": 0.02 * recall / (0.02 * recall + 0.98 * (1 - specificity)),
        "npv_at_prevalence": 0.98 * specificity / (0.98 * specificity + 0.02 * (1 - recall)),
        "average_precision": sk.average_precision_score(label, score),
        "log_loss": sk.log_loss(label, score),
        "observed_expected": label.sum() / score.sum(),
        "ici": np.abs(fit_loess(score, label) - score).mean(),
        "ece": compute_ece(label, score),
        "brier": sk.brier_score_loss(label, score),
        "calibration_slope": sm.Logit(label, sm.add_constant(logit)).fit(disp=0).params[1],
        "calibration_intercept": intercept_fit.params[0],
        "confidence_mean": np.maximum(score, 1 - score).mean(),
        "confidence_std": np.maximum(score, 1 - score).std(),
        "entropy": stats.entropy([score, 1 - score], base=2).mean(),
        "mc_dropout_std": 0.1,
    }
    actual = compute_metric_rows(create_predictions(label, score, score_std=score_std))
    values = {name: row["value"] for name, row in actual.items()}
    assert values.pop("ici") == pytest.approx(expected.pop("ici"), abs=0.002)
    assert values == pytest.approx(expected, abs=1e-6)
    assert all(row["ci_low"] < row["value"] < row["ci_high"] for row in actual.values())
    assert compute_roc_auc(label, score) == pytest.approx(expected["auc"])


def test_metrics_match_the_published_adnex_figures():
    """Van Calster et al., arXiv 2412.10288. Their slope, 0.930, is from a penalised fit."""
    table = pl.read_csv(require_shared_path("data/clinical/adnex_predictions.txt"), separator=" ")
    rows = create_predictions(table["Outcome1"], table["pmalwo"], threshold=0.1)
    actual = {name: row["value"] for name, row in compute_metric_rows(rows).items()}
    expected = {
        "auc": 0.911385,
        "observed_expected": 1.228075,
        "calibration_intercept": 0.809578,
        "calibration_slope": 0.933824,
        "brier": 0.132565,
        "average_precision": 0.895251,
        "recall": 0.953917,
        "specificity": 0.643478,
        "log_loss": 370.012 / table.height,
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    # R interpolates its loess between a few points. A fit at every score gives 0.0935.
    assert actual["ici"] == pytest.approx(0.094348, abs=1e-3)
    net_benefit = curves.compute_decision_curves(rows, SETTINGS).filter(threshold=0.1)["net_benefit"].item()
    assert net_benefit == pytest.approx(0.442704, abs=1e-6)


def test_nested_rows_pool_their_rates_and_average_their_aucs():
    label, score = simulate_sample(9)
    own_fold = np.random.default_rng(0).choice([1, 2, 3], len(label), p=[0.1, 0.3, 0.6])
    rows = pl.concat(
        create_predictions(
            label,
            score**fold,
            fold=fold,
            split=np.where(own_fold == fold, "test", "validation"),
            final_threshold=0.5,
        )
        for fold in (1, 2, 3)
    )
    actual = compute_metric_rows(rows)
    fold_aucs = [sk.roc_auc_score(label[own_fold == fold], score[own_fold == fold]) for fold in (1, 2, 3)]
    assert actual["auc"]["value"] == pytest.approx(np.mean(fold_aucs))
    assert actual["recall"]["value"] == pytest.approx(sk.recall_score(label, score**own_fold >= 0.5))
    assert actual["log_loss"]["value"] == pytest.approx(compute_log_losses(label, score**own_fold).mean())
    expected_interval = compute_rate_intervals(rows, SETTINGS)["recall"]
    assert (actual["recall"]["ci_low"], actual["recall"]["ci_high"]) == expected_interval


def test_log_loss_floors_probabilities():
    assert compute_log_losses(np.array([1, 0, 1]), np.array([0, 1, 1])) == pytest.approx(
        [9.21034, 9.21034, 0]
    )


def test_ece_matches_a_worked_example():
    rows = create_predictions([1, 0, 0, 1], [0.95, 0.85, 0.25, 0.62])
    bins = curves.compute_calibration_bins(rows).filter(kind="confidence")
    assert compute_metric_rows(rows)["ece"]["value"] == pytest.approx(0.3825)
    assert (bins["share"] * (bins["expected"] - bins["observed"]).abs()).sum() == pytest.approx(0.3825)


def test_slope_interval_approximates_statsmodels():
    label, score = simulate_sample(3, 800)
    fit = sm.Logit(label, sm.add_constant(np.log(score / (1 - score)))).fit(disp=0)
    slope = compute_metric_rows(create_predictions(label, score))["calibration_slope"]
    assert [slope["ci_low"], slope["ci_high"]] == pytest.approx(fit.conf_int()[1], abs=0.03)


def test_perfect_model_on_twenty_subjects_has_wide_intervals():
    label = np.arange(20) % 2
    actual = compute_metric_rows(
        create_predictions(label, label), EvaluationSettings(bootstrap_samples=20_000)
    )
    assert actual["recall"]["ci_low"] == pytest.approx(stats.beta.ppf(0.025, 10.5, 0.5), abs=0.01)
    for name in ("accuracy", "f1", "auc", "specificity_at_sensitivity", "ppv_at_prevalence"):
        assert actual[name]["ci_low"] < 0.9
        assert actual[name]["value"] == actual[name]["ci_high"] == 1
    assert min(actual["ece"]["ci_high"], actual["brier"]["ci_high"]) > 0.1
    assert "separate" in actual["calibration_slope"]["reason"]


@pytest.mark.parametrize("column", ["seed", "item"])
def test_intervals_are_unchanged_by_repeated_rows(column):
    original = create_predictions(*simulate_sample(4))
    repeated = pl.concat([create_predictions(*simulate_sample(4), **{column: copy}) for copy in range(10)])
    for before, after in zip(
        compute_metric_rows(original).values(), compute_metric_rows(repeated).values(), strict=True
    ):
        assert after == pytest.approx(before)


def test_intervals_are_independent_of_row_order_and_other_models():
    label, score = simulate_sample(5)
    single_model = create_predictions(label, score)
    two_models = pl.concat([create_predictions(label, 1 - score, model="a"), single_model]).sample(
        fraction=1, shuffle=True, seed=1
    )
    assert compute_metrics(two_models, SETTINGS).filter(model="m")["ci_low"].to_list() == pytest.approx(
        compute_metrics(single_model, SETTINGS)["ci_low"].to_list()
    )


def test_block_bootstrap_matches_the_normal_interval_width():
    label, score = simulate_sample(6, 40_000)
    accuracy = compute_metric_rows(create_predictions(label, score))["accuracy"]
    width = 2 * 1.96 * np.sqrt(accuracy["value"] * (1 - accuracy["value"]) / len(label))
    assert accuracy["ci_high"] - accuracy["ci_low"] == pytest.approx(width, rel=0.1)


def test_scores_outside_the_unit_interval_get_auc_but_no_calibration():
    label, score = simulate_sample(7)
    rows = create_predictions(label, score * 10, threshold=5)
    actual = compute_metric_rows(rows)
    assert actual["auc"]["value"] == pytest.approx(sk.roc_auc_score(label, score))
    assert actual["ece"]["value"] is None
    assert "not probabilities" in actual["ece"]["reason"]
    assert curves.compute_calibration_bins(rows).is_empty()


def test_predictions_without_scores_get_label_metrics_only():
    rows = create_predictions([1, 1, 0, 0], None, predicted=[1, 0, 0, 0])
    actual = compute_metric_rows(rows)
    assert actual["f1"]["value"] == pytest.approx(2 / 3)
    assert actual["auc"]["reason"] == actual["brier"]["reason"] == "The predictions have no scores."
    assert curves.compute_roc_curves(rows).is_empty()
    assert set(curves.compute_decision_curves(rows, SETTINGS)["net_benefit"]) == {0.25}


@pytest.mark.parametrize(("label", "undefined_metric"), [(0, "recall"), (1, "specificity")])
def test_undefined_metrics_on_one_class_are_null_with_a_reason(label, undefined_metric):
    actual = compute_metric_rows(create_predictions([label] * 4, [0.1, 0.2, 0.6, 0.9]))
    assert actual["accuracy"]["value"] == 0.5
    for name in (undefined_metric, "auc", "balanced_accuracy", "ppv_at_prevalence"):
        assert (actual[name]["value"], actual[name]["reason"]) == (None, "The test rows hold one class only.")


def test_decision_curve_matches_a_worked_example():
    rows = create_predictions(
        [1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [0.9, 0.6, 0.3, 0.1, 0.7, 0.4, 0.2, 0.1, 0.1, 0.0]
    )
    curve = {
        row["threshold"]: row for row in curves.compute_decision_curves(rows, SETTINGS).iter_rows(named=True)
    }
    # TP and FP are 3 and 3 at a threshold of 0.2, 2 and 1 at 0.5, and 1 and 0 at 0.8.
    assert [curve[t]["net_benefit"] for t in (0.2, 0.5, 0.8)] == pytest.approx(
        [0.3 - 0.3 / 4, 0.2 - 0.1, 0.1]
    )
    assert [curve[t]["net_benefit_all"] for t in (0.2, 0.5, 0.8)] == pytest.approx([0.25, -0.2, -2.0])


def test_calibration_band_is_wide_where_no_subject_has_a_risk():
    label = np.arange(600) % 2
    score = np.abs(label - np.random.default_rng(0).uniform(0, 0.03, len(label)))
    curve = curves.compute_calibration_curves(create_predictions(label, score), SETTINGS)
    widths = dict(curve.select("risk", pl.col("ci_high") - pl.col("ci_low")).rows())
    assert widths[0.5] > 0.99
    assert max(widths[0.01], widths[0.99]) < 0.05


def test_roc_curve_integrates_to_the_auc():
    label, score = simulate_sample(8, 1000)
    curve = curves.compute_roc_curves(create_predictions(label, score))
    area = np.trapezoid(curve["sensitivity"], curve["false_positive_rate"])
    assert area == pytest.approx(sk.roc_auc_score(label, score), abs=0.003)


def test_roc_auc_is_the_exact_proportion_of_concordant_pairs():
    """Training selects the first of equal AUCs, so a rounding error would change the selected model."""
    for seed in range(20):
        label, score = simulate_sample(seed, 37)
        signs = np.sign(score[label == 1][:, None] - score[label == 0])
        assert compute_roc_auc(label, score.astype(np.float32)) == (signs + 1).sum() / 2 / signs.size


@pytest.mark.filterwarnings("error")
def test_roc_auc_handles_constant_scores_and_one_class():
    assert compute_roc_auc(np.array([0, 1, 1]), np.ones(3)) == 0.5
    assert np.isnan(compute_roc_auc(np.ones(3), np.arange(3)))
