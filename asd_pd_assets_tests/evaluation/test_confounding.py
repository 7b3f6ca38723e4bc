import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from asd_pd_assets.evaluation.confounding import measure_confounding


def test_numeric_covariate_auc_is_direction_independent():
    labels = np.arange(200) % 2
    age = np.random.default_rng(0).normal(60 - 10 * labels, 10)
    result = measure_confounding(labels, pl.Series(age))
    assert result.auc == pytest.approx(roc_auc_score(labels, -age))
    assert result.flagged and result.difference == pytest.approx(-10, abs=3)


def test_categorical_covariate_auc_matches_a_worked_example():
    # Four in five positives and one in five negatives are at site a.
    result = measure_confounding([1] * 50 + [0] * 50, pl.Series(["a"] * 40 + ["b"] * 50 + ["a"] * 10))
    assert result.auc == pytest.approx(0.8) and result.flagged


@pytest.mark.parametrize("category_count", [2, 12, 150])
def test_independent_categorical_covariate_is_rarely_flagged(category_count):
    rng = np.random.default_rng(category_count)
    draws = [
        (rng.integers(2, size=200), pl.Series(rng.integers(category_count, size=200)).cast(str))
        for _ in range(60)
    ]
    assert sum(measure_confounding(*draw).flagged for draw in draws) <= 3


def test_confounding_is_none_for_a_constant_covariate_or_label():
    assert measure_confounding([0, 1, 1], pl.Series(["a", "a", None])) is None
    assert measure_confounding([1, 1], pl.Series([1, 2])) is None


def test_p_values_match_scipy():
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=150)
    value = rng.integers(3, size=150) + labels * rng.integers(2, size=150)
    mann_whitney_p = stats.mannwhitneyu(value[labels == 1], value[labels == 0]).pvalue
    chi_squared_p = stats.chi2_contingency(stats.contingency.crosstab(labels, value).count).pvalue
    assert measure_confounding(labels, pl.Series(value)).p_value == pytest.approx(mann_whitney_p)
    assert measure_confounding(labels, pl.Series(value).cast(str)).p_value == pytest.approx(chi_squared_p)


def test_chi_squared_pools_small_categories_and_has_no_continuity_correction():
    labels = [1] * 30 + [0] * 10 + [1] * 10 + [0] * 30
    covariate = pl.Series(["common"] * 40 + [f"rare {index}" for index in range(40)])
    # Every expected count is 20, and every observed count differs from it by 10.
    assert measure_confounding(labels, covariate).p_value == pytest.approx(stats.chi2.sf(4 * 10**2 / 20, 1))
    assert measure_confounding(labels, pl.Series(range(80)).cast(str)).p_value == 1


def test_nan_covariate_is_excluded_like_null():
    labels, values = np.arange(100) % 2, list(np.linspace(0, 1, 90))
    expected = measure_confounding(labels, pl.Series(values + [None] * 10))
    assert measure_confounding(labels, pl.Series(values + [np.nan] * 10)) == expected
    assert expected.subject_count == 90
