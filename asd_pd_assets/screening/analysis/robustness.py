"""The `robustness` table: accuracy under each perturbation, and the score R with its interval."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from asd_pd_assets.compute.task import Task, TaskRunner
from asd_pd_assets.evaluation.nested import get_variance_factor
from asd_pd_assets.evaluation.scores import Frame
from asd_pd_assets.evaluation.weights import compute_person_weights
from asd_pd_assets.screening.analysis.importance import count_folds
from asd_pd_assets.screening.analysis.perturbations import (
    MIN_PERTURBED_ROWS,
    PERTURBATIONS,
    score_perturbations,
)
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.encoding import Indices
from asd_pd_assets.screening.training.evaluated import EvaluatedModel


def build_robustness_table(
    config: TrainingConfig,
    models: Sequence[EvaluatedModel],
    predictions: Frame,
    importance: pl.DataFrame,
    confidence: float,
    run_tasks: TaskRunner,
) -> pl.DataFrame:
    """Return one row per variant and perturbation, over the test rows of all its `models`.

    `predictions` gives the accuracy without perturbation, and `importance` the features to remove.
    Test rows beyond the spec's scoring budget are left out at random.
    """
    versioned_spec, fold_count, tasks = config.get_versioned_spec(), count_folds(models), []
    max_row_count = max(config.spec.scoring_budget // len(PERTURBATIONS), MIN_PERTURBED_ROWS) // fold_count
    models = [_sample_test_rows(model, max_row_count, config.seed) for model in models]
    for model in models:
        arguments = model.build_arguments(config) | {
            "versioned_spec": versioned_spec,
            "ranking": _rank_features(importance.filter(variant=model.variant), list(config.features)),
            "seed": config.seed + (model.test["fold"][0] or 0),
            "fold_count": fold_count,
        }
        tasks.append(
            Task(
                score_perturbations,
                arguments,
                config.estimate_seconds(model.test),
                uses_gpu=config.spec.scores_on_gpu,
            )
        )
    results, frames = run_tasks(tasks), []
    for variant in dict.fromkeys(model.variant for model in models):
        indices = [index for index, model in enumerate(models) if model.variant == variant]
        items = pl.concat(models[index].test.select("item") for index in indices)
        scored = predictions.lazy().filter(variant=variant, split="test").collect()
        test = items.join(scored, "item", maintain_order="left")
        accuracy = np.hstack([results[index]["accuracy"] for index in indices])
        frames.append(
            _build_robustness_rows(test, accuracy, confidence).with_columns(variant=pl.lit(variant))
        )
    return pl.concat(frames)


def _sample_test_rows(model: EvaluatedModel, max_row_count: int, seed: int) -> EvaluatedModel:
    """Return `model` with at most `max_row_count` random test rows, in their original order."""
    indices = np.random.default_rng(seed).permutation(model.test.height)[:max_row_count]
    return replace(model, test=model.test[np.sort(indices)])


def _rank_features(importance: pl.DataFrame, features: Sequence[str]) -> Indices:
    """Return the indices of `features` by descending `paper` importance. Shapley values break ties."""
    values = {
        (kind, feature): raw for kind, feature, raw in importance.select("kind", "feature", "raw").rows()
    }
    return np.lexsort([[-values[kind, feature] for feature in features] for kind in ("shapley", "paper")])


def _build_robustness_rows(
    test: pl.DataFrame, perturbed_accuracy: NDArray[np.float64], confidence: float
) -> pl.DataFrame:
    is_correct = (test["predicted"] == test["label"]).to_numpy()
    subjects = test["subject"].rank("dense").to_numpy().astype(np.int64)
    drops = is_correct - perturbed_accuracy.mean(axis=0)
    score, low, high = compute_robustness(drops, subjects, confidence, get_variance_factor(test))
    clean_accuracy, accuracy = (
        np.average(values, axis=-1, weights=compute_person_weights(subjects))
        for values in (is_correct, perturbed_accuracy)
    )
    rows = pl.DataFrame(PERTURBATIONS, {"perturbation": pl.String, "level": pl.Float64}, orient="row")
    return rows.with_columns(
        clean_accuracy=clean_accuracy,
        accuracy=accuracy,
        accuracy_drop=clean_accuracy - accuracy,
        robustness=score,
        robustness_low=low,
        robustness_high=high,
    )


def compute_robustness(
    drops: NDArray[np.float64], subjects: NDArray[np.int64], confidence: float, variance_factor: float = 1
) -> tuple[float, float, float]:
    """Return R and its interval at `confidence`, from each row's mean drop. A subject counts once."""
    subject_indices = np.unique(subjects, return_inverse=True)[1]
    subject_drops = np.bincount(subject_indices, drops) / np.bincount(subject_indices)
    score = 1 - float(subject_drops.mean())
    standard_error = float(np.sqrt(variance_factor * subject_drops.var() / max(len(subject_drops) - 1, 1)))
    half_width = NormalDist().inv_cdf((1 + confidence) / 2) * standard_error
    return score, score - half_width, score + half_width
