import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import expit, logit

from asd_pd_assets.evaluation.logistic import compute_logits, fit_intercept, fit_line

LABELS = np.arange(300) % 2
SMOOTHED_LABELS = np.where(LABELS, 151 / 152, 1 / 152)
MAX_LOGIT = logit(1 - 1e-7)


def create_difficult_cases():
    """Return the `logits` and `targets` of fits on which `GLM.fit` warns, or Newton's method diverges."""
    rng = np.random.default_rng(0)
    nearly_separated = (LABELS - 0.5) * rng.uniform(1, 30, 300)
    nearly_separated[0] = nearly_separated[LABELS == 1].min() + 1e-4
    rare_labels = np.arange(300) < 10
    with_outlier = np.append((rare_labels[:-1] - 0.5) * 1e-2, -16)
    return {
        "perfect_fit": (compute_logits(LABELS), SMOOTHED_LABELS),
        "constant": (np.full(300, MAX_LOGIT), SMOOTHED_LABELS),
        "nearly_constant": (3 + (LABELS + rng.normal(size=300)) * 1e-5, LABELS),
        "nearly_separated": (nearly_separated, LABELS),
        "outlier": (with_outlier, np.where(rare_labels, 11 / 12, 1 / 292)),
        "one_class": (rng.normal(size=300), np.full(300, 301 / 302)),
        "one_row": (np.array([1.0]), np.array([2 / 3])),
    }


DIFFICULT_CASES = create_difficult_cases()


@pytest.mark.parametrize("case", DIFFICULT_CASES)
def test_fit_line_solves_the_likelihood_equations(case):
    logits, targets = DIFFICULT_CASES[case]
    intercept, slope = fit_line(logits, targets)
    residuals = targets - expit(intercept + slope * logits)
    standardized = (logits - logits.mean()) / max(logits.std(), 1e-6)
    assert [residuals.mean(), (residuals * standardized).mean()] == pytest.approx([0, 0], abs=1e-9)


def test_fit_line_emits_no_warning_in_concurrent_threads():
    fit_line(*DIFFICULT_CASES["one_row"])  # Importing statsmodels adds warning filters.
    with warnings.catch_warnings(record=True, action="always") as caught, ThreadPoolExecutor(4) as threads:
        filters = list(warnings.filters)
        list(threads.map(lambda case: fit_line(*case), DIFFICULT_CASES.values()))
        assert warnings.filters == filters
    assert caught == []


def test_fit_line_returns_the_minimum_norm_solution_for_constant_logits():
    targets = np.arange(150) < 100
    assert fit_line(np.full(150, 2.0), targets.astype(float)) == pytest.approx(
        np.log(2) * np.array([1, 2]) / 5
    )


def test_weights_are_equivalent_to_repeated_rows():
    rng = np.random.default_rng(1)
    logits, counts = LABELS + rng.normal(size=300), rng.integers(1, 5, 300)
    repeated = (logits.repeat(counts), LABELS.repeat(counts), np.ones(counts.sum()))
    for fit in (fit_line, fit_intercept):
        assert fit(logits, LABELS, counts / counts.mean()) == pytest.approx(fit(*repeated))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0, 0, 0, 0], np.log(3) + MAX_LOGIT),
        ([1, 1, 1, 1], np.log(3) - MAX_LOGIT),
        ([0, 1, 1, 1], np.log(3) / 2),
    ],
)
def test_fit_intercept_matches_the_closed_form_on_scores_of_0_and_1(scores, expected):
    logits = compute_logits(np.array(scores, float))
    assert fit_intercept(logits, np.array([0, 1, 1, 1]), np.ones(4)) == pytest.approx(expected, abs=1e-6)
