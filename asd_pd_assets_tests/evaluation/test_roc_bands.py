import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_curve

from asd_pd_assets.evaluation.curves import compute_roc_curves
from asd_pd_assets.evaluation.roc_bands import BAND_RATES, compute_roc_band
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets_tests.factories.predictions import create_predictions, create_speech_predictions

SETTINGS = EvaluationSettings(bootstrap_samples=200)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("size", "decimals", "tolerance"), [(150, 9, 1e-9), (150, 0, 1e-9), (5000, 9, 0.01)])
def test_estimate_matches_scikit_learn(size, decimals, tolerance):
    label = np.arange(size) % 2
    score = (np.random.default_rng(0).normal(size=size) + label).round(decimals)
    band = compute_roc_band(create_predictions(label, score), SETTINGS)
    false_positive_rates, sensitivities, _ = roc_curve(label, score, drop_intermediate=False)
    expected = np.interp(BAND_RATES, false_positive_rates.round(12), sensitivities)
    assert band["sensitivity"].to_numpy() == pytest.approx(expected, abs=tolerance)


@pytest.mark.filterwarnings("error")
def test_estimate_matches_the_stored_curve_when_a_fold_has_one_class():
    rows = create_speech_predictions(np.random.default_rng(0)).remove(fold=1, label=0).remove(fold=2, label=1)
    joined = compute_roc_band(rows, SETTINGS).join(compute_roc_curves(rows), "false_positive_rate")
    assert joined.height == len(BAND_RATES)
    assert joined["sensitivity"].to_numpy() == pytest.approx(joined["sensitivity_right"].to_numpy())


@pytest.mark.parametrize("fold_count", [1, 5])
def test_band_covers_the_binormal_curve_at_every_rate(fold_count):
    rng, label, fold = np.random.default_rng(0), np.arange(80) % 2, np.arange(80) * fold_count // 80
    expected = norm.cdf(1.2 + norm.ppf(BAND_RATES[1:-1]))
    samples = (create_predictions(label, rng.normal(1.2 * label), fold=fold) for _ in range(50))
    low, high = np.array([compute_roc_band(rows, SETTINGS)[1:-1, 2:] for rows in samples]).transpose(2, 0, 1)
    coverage = ((low <= expected) & (expected <= high)).mean(axis=0)
    assert coverage.min() > 0.85 and coverage.mean() > 0.94
    assert (high - low).mean() < 0.5
