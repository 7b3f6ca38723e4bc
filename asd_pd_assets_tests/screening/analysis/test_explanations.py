from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.inspection import permutation_importance as reference_permutation

from asd_pd_assets.screening.analysis import explanations, shapley
from asd_pd_assets.screening.models.base import VersionedModelSpec
from asd_pd_assets.screening.models.libraries import import_shap
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets.screening.training.decision import DecisionRule
from asd_pd_assets.screening.training.encoding import Dataset
from asd_pd_assets.screening.training.fitting import train_models
from asd_pd_assets.screening.training.pipeline import TrainedModel


def score_with_interactions(x):
    return expit(2 * x[:, 0] * x[:, 1] - x[:, 2] + 0.5 * x[:, 3] * (1 - x[:, 4]))


def compute_kernel_shap(rows, background):
    shap = import_shap()

    masker = shap.maskers.Independent(background, max_samples=len(background))
    return shap.KernelExplainer(score_with_interactions, masker.data).shap_values(
        rows, l1_reg=False, silent=True
    )


def test_exact_values_match_shap():
    rng = np.random.default_rng(0)
    rows, background = ((rng.random((count, 6)) < 0.4).astype(float) for count in (8, 60))
    values = shapley.compute_exact_shapley(score_with_interactions, rows, background)
    assert values == pytest.approx(compute_kernel_shap(rows, background), abs=1e-9)
    assert values.sum(axis=1) == pytest.approx(
        score_with_interactions(rows) - score_with_interactions(background).mean()
    )


def test_sampled_values_approach_shap_on_continuous_rows():
    rng = np.random.default_rng(1)
    rows, background = rng.normal(size=(4, 6)), rng.normal(size=(30, 6))
    values = shapley.estimate_shapley(score_with_interactions, rows, background, rng, reference_count=10_000)
    assert values == pytest.approx(compute_kernel_shap(rows, background), abs=0.006)


def test_sampled_values_are_seeded_and_distinguish_values_of_any_scale():
    rows, background = np.array([[3e-10, np.nan]]), np.array([[1e-10, 1.0], [2e-10, np.nan]])

    def estimate_values():
        rng = np.random.default_rng(0)
        return shapley.estimate_shapley(
            lambda x: x[:, 0] * 1e9 + np.isnan(x[:, 1]), rows, background, rng, 4000
        )

    assert estimate_values() == pytest.approx(np.array([[0.15, 0.5]]), rel=0.1)
    assert np.array_equal(estimate_values(), estimate_values())


def test_pattern_cache_scores_binary_and_fractional_rows():
    rows = np.array([[0, 1, 1, 0, 1], [1, 1, 0, 0, 0], [0.3, 1, 0, 1, 0]], float)
    assert shapley.cache_pattern_scores(score_with_interactions, 5)(rows) == pytest.approx(
        score_with_interactions(rows)
    )


def test_permutation_importance_matches_scikit_learn():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2000, 5))
    y = (score_with_interactions(x) > 0.5).astype(int)
    model = GradientBoostingClassifier(n_estimators=15, random_state=0).fit(x, y)
    actual = explanations.compute_permutation_importance(
        lambda raw: model.predict_proba(raw)[:, 1], 0.5, x, y, rng
    )
    expected = reference_permutation(model, x, y, n_repeats=10, random_state=0).importances_mean
    assert actual == pytest.approx(expected, abs=0.01)


def test_permutation_importance_of_binary_items_is_the_mean_over_all_permutations():
    rng = np.random.default_rng(3)
    x = np.array([[1, 1, 0, 0, 1], [0, 1, 1, 0, 0], [1, 1, 1, 1, 0], [1, 0, 1, 0, 0], [0, 0, 0, 1, 0]], float)
    y = (score_with_interactions(x) >= 0.5).astype(int)

    def compute_accuracy(feature, order):
        permuted = x.copy()
        permuted[:, feature] = x[list(order), feature]
        return np.mean((score_with_interactions(permuted) >= 0.5) == y)

    expected = [
        1 - np.mean([compute_accuracy(feature, order) for order in permutations(range(5))])
        for feature in range(5)
    ]
    assert max(expected) > 0
    assert explanations.compute_permutation_importance(
        score_with_interactions, 0.5, x, y, rng
    ) == pytest.approx(expected)


def make_mixed_dataset(row_count, continuous_count, seed):
    """Return rows with a categorical feature, missing values, and a label that follows the last feature."""
    rng = np.random.default_rng(seed)
    raw = np.column_stack([rng.integers(3, size=row_count), rng.normal(size=(row_count, continuous_count))])
    raw[::7, 1] = np.nan
    features = {"category": "categorical"} | {f"x{index}": "continuous" for index in range(continuous_count)}
    return Dataset(features, raw, (raw[:, -1] + rng.normal(0, 0.3, row_count) > 0).astype(np.int64), {})


def train_archive(spec, dataset):
    folds = np.zeros_like(dataset.labels)
    return train_models(VersionedModelSpec(spec, 0, None), dataset, folds, [(spec.defaults, ())])[
        "0"
    ].tobytes()


@pytest.mark.parametrize("name", ["logistic", "sum_score", "majority"])
def test_linear_models_are_explained_as_from_their_rows(name):
    spec, dataset = MODEL_SPECS[name], make_mixed_dataset(200, 120, 0)
    trained = replace(
        TrainedModel.from_bytes(train_archive(spec, dataset), spec), decision=DecisionRule(0.5, 0.2, 0.7)
    )
    scorers = explanations.build_additive_scorer(trained), trained.predict_scores
    actual, expected = (
        shapley.estimate_shapley(score, dataset.raw[:8], dataset.raw, np.random.default_rng(0), 5)
        for score in scorers
    )
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    threshold = np.median(trained.predict_scores(dataset.raw[:10]))
    actual, expected = (
        explanations.compute_permutation_importance(
            score, threshold, dataset.raw[:10], dataset.labels[:10], np.random.default_rng(0)
        )
        for score in scorers
    )
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    assert expected.any() == (name != "majority")


def test_explanations_stay_within_the_scoring_budget(monkeypatch):
    spec, row_counts = replace(MODEL_SPECS["adaboost"], scoring_budget=7500), []
    training, holdout = make_mixed_dataset(200, 29, 0), make_mixed_dataset(140, 29, 1)
    archive, predict_scores = train_archive(spec, training), TrainedModel.predict_scores

    def count_rows(trained, raw):
        row_counts.append(len(raw))
        return predict_scores(trained, raw)

    monkeypatch.setattr(TrainedModel, "predict_scores", count_rows)
    result = explanations.explain_model(VersionedModelSpec(spec, 0, None), archive, training, holdout, 5)
    assert 5 * sum(row_counts) == pytest.approx(2 * 7500, rel=0.1)  # Two methods, in one of five folds.
    assert result["paper"].argmax() == result["shapley"].argmax() == 29


@pytest.mark.parametrize(
    ("feature_count", "fold_count", "expected"),
    [(30, 1, (50, 16)), (312, 5, (10, 16)), (2000, 1, (20, 6)), (100_000, 5, (2, 2))],
)
def test_shapley_sample_shrinks_only_beyond_the_budget(feature_count, fold_count, expected):
    assert explanations.size_shapley_sample(500_000, feature_count, fold_count) == expected


def test_permutation_importance_of_a_row_sample_estimates_that_of_all_rows():
    rng = np.random.default_rng(4)
    x = np.column_stack([rng.integers(2, size=4000), rng.normal(size=4000)])
    drops = explanations.compute_permutation_importance(lambda raw: raw[:, 0], 0.5, x, x[:, 0], rng, 2000)
    assert drops == pytest.approx([0.5, 0], abs=0.03)
