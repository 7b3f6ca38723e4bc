from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from asd_pd_assets.screening.analysis.perturbations import (
    compute_perturbed_accuracy,
    restrict_to_supported_values,
)
from asd_pd_assets.screening.analysis.robustness import build_robustness_table, compute_robustness
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.evaluated import EvaluatedModel
from asd_pd_assets.screening.training.refitting import refit_variants
from asd_pd_assets_tests.screening.training.tasks import run_tasks_inline


def record_perturbed_rows(rows, kinds, ranking):
    perturbed = []

    def score(raw):
        perturbed.append(raw)
        return np.zeros(len(raw))

    labels = np.zeros(len(rows), int)
    compute_perturbed_accuracy(
        score, rows, labels, training=rows, kinds=kinds, ranking=np.array(ranking), threshold=0.5, seed=3
    )
    return perturbed


def test_robustness_of_a_single_item_model_matches_a_worked_example():
    rows = np.random.default_rng(0).integers(2, size=(40_000, 10)).astype(float)
    accuracy = compute_perturbed_accuracy(
        lambda raw: raw[:, 0],
        rows,
        rows[:, 0],
        training=rows,
        kinds=["binary"] * 10,
        ranking=np.arange(10),
        threshold=0.5,
        seed=1,
    )
    score, low, high = compute_robustness(1 - accuracy.mean(axis=0), np.arange(len(rows)), 0.95)
    assert score == pytest.approx(0.761, abs=0.003)
    assert low < score < high


def test_flips_and_noise_are_the_same_for_all_models():
    rows = np.random.default_rng(0).integers(2, size=(50, 4)).astype(float)
    first, second = (
        record_perturbed_rows(rows, ["binary"] * 4, ranking) for ranking in ([0, 1, 2, 3], [3, 2, 1, 0])
    )
    assert np.array_equal(first[:6], second[:6])


def test_perturbations_depend_on_the_feature_kind():
    rng = np.random.default_rng(0)
    rows = np.column_stack(
        [rng.integers(2, size=2000), rng.normal(100, 20, 2000), rng.choice([7, 11, 13], 2000)]
    )
    perturbed = record_perturbed_rows(rows, ["binary", "continuous", "categorical"], [0, 1, 2])
    flipped, noisy, removed = perturbed[2], perturbed[5], perturbed[8]
    assert (flipped[:, 0] != rows[:, 0]).mean() == pytest.approx(0.3, abs=0.03)
    assert set(flipped[:, 2]) == {7, 11, 13}
    assert (noisy[:, 0].min(), noisy[:, 0].max()) == (0, 1)
    assert (noisy[:, 1] - rows[:, 1]).std() == pytest.approx(0.3 * 20, rel=0.1)
    assert np.array_equal(noisy[:, 2], rows[:, 2])
    assert removed[0] == pytest.approx([0, np.median(rows[:, 1]), np.nan], nan_ok=True)


@pytest.mark.parametrize("is_strict", [False, True])
def test_only_unsupported_values_are_replaced(is_strict):
    def score_rows(raw):
        if is_strict and (np.isnan(raw[:, 2]).any() or not np.isin(raw[:, 1], [0, 1]).all()):
            raise ValueError("unknown category")
        return np.nan_to_num(raw) @ [1, 10, 100]

    training = np.array([[0, 1, 7], [1, 0, 5], [1, 1, 5]], float)
    score = restrict_to_supported_values(score_rows, training, ["binary", "binary", "categorical"])
    assert score(np.array([[0.3, 0.8, np.nan]])) == pytest.approx([510.3 if is_strict else 8.3])


def test_repeated_rows_of_a_subject_do_not_narrow_the_interval():
    drops, subjects = np.random.default_rng(0).random(40), np.arange(40)
    assert compute_robustness(np.tile(drops, 10), np.tile(subjects, 10), 0.95) == pytest.approx(
        compute_robustness(drops, subjects, 0.95)
    )


def test_scoring_budget_samples_test_rows_and_widens_the_interval():
    items = np.random.default_rng(0).integers(2, size=8000)
    records = pl.DataFrame({"a": items, "label": items, "item": np.arange(8000).astype(str)}).with_columns(
        subject="item", fold=None, predicted="label", variant=pl.lit("default"), split=pl.lit("test")
    )
    importance = pl.DataFrame(
        {"kind": ["paper", "shapley"], "feature": "a", "raw": 1.0, "variant": "default"}
    )

    def compute_interval(budget):
        config = TrainingConfig(replace(MODEL_SPECS["sum_score"], scoring_budget=budget), {"a": "binary"}, 0)
        archive = refit_variants(config, records, {"default": {}}, run_tasks_inline)["default"]
        model = EvaluatedModel("default", archive, records, records)
        table = build_robustness_table(config, [model], records, importance, 0.99, run_tasks_inline)
        return table["robustness_low", "robustness_high"].row(0)

    (low, high), (sampled_low, sampled_high) = compute_interval(9 * 8000), compute_interval(9 * 500)
    assert sampled_low < 0.761 < sampled_high
    assert (sampled_high - sampled_low) / (high - low) == pytest.approx(4, rel=0.1)
