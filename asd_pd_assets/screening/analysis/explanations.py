"""The task that explains one fitted model, within its spec's scoring budget."""

from math import ceil, sqrt

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.screening.analysis.shapley import (
    AdditiveScorer,
    Floats,
    Scorer,
    cache_pattern_scores,
    can_enumerate_patterns,
    compute_exact_shapley,
    estimate_shapley,
)
from asd_pd_assets.screening.models.base import VersionedModelSpec
from asd_pd_assets.screening.models.linear import LinearModel
from asd_pd_assets.screening.training.encoding import Dataset, Encoder, RawMatrix
from asd_pd_assets.screening.training.pipeline import TrainedModel

# Row counts are totals over folds. The minimums take precedence over a scoring budget.
MIN_EXPLAINED_ROWS, MAX_EXPLAINED_ROWS = 100, 1000  # Mean importance converges well before the maximum.
MIN_SHAPLEY_ROWS, MAX_SHAPLEY_ROWS = 10, 50
MIN_REFERENCES, MAX_REFERENCES = 2, 16  # Per row, each with one permutation and its reverse.
MAX_PERMUTATION_REPEATS = 10


def explain_model(
    versioned_spec: VersionedModelSpec, archive: bytes, training: Dataset, holdout: Dataset, fold_count: int
) -> Arrays:
    """Return each feature's importance by the model's own method (`paper`) and by `shapley` values.

    `holdout` is one of `fold_count` test sets, which share the limits on rows and the scoring budget.
    """
    spec, categories = versioned_spec.spec, {**training.categories, **holdout.categories}
    trained = TrainedModel.from_bytes(archive, spec).with_categories(categories)
    score: Scorer | AdditiveScorer = trained.predict_scores
    rng = np.random.default_rng(versioned_spec.seed)
    indices = rng.permutation(len(holdout.raw))[: ceil(MAX_EXPLAINED_ROWS / fold_count)]
    rows, labels = holdout.raw[indices], holdout.labels[indices]
    feature_count, budget = rows.shape[1], float(spec.scoring_budget)
    is_exact = can_enumerate_patterns(training.raw, holdout.raw) and 2**feature_count * fold_count <= budget
    if is_exact:
        # Every further score is a table lookup.
        score, budget = cache_pattern_scores(trained.predict_scores, feature_count), np.inf
        values = compute_exact_shapley(score, holdout.raw, training.raw)
    else:
        if additive := build_additive_scorer(trained):
            score, budget = additive, np.inf
        row_count, reference_count = size_shapley_sample(budget, feature_count, fold_count)
        values = estimate_shapley(score, rows[:row_count], training.raw, rng, reference_count)
    # Rounding prevents a constant model's floating-point error from being normalised into importance.
    shapley = np.abs(values).mean(axis=0).round(12)
    match spec.importance:
        case "shap":
            importance = shapley
        case "permutation":
            max_rows = max(budget / feature_count, MIN_EXPLAINED_ROWS) / fold_count
            importance = compute_permutation_importance(
                score, trained.decision.threshold, rows, labels, rng, max_rows
            ).round(12)
        case _:
            assert isinstance(trained.encoder, Encoder), "model-specific importance needs encoded columns"
            weights = trained.model.compute_importance(trained.encoder.transform(rows))
            importance = trained.encoder.sum_by_feature(weights)
    return {"paper": importance, "shapley": shapley, "is_exact": np.array(is_exact)}


def build_additive_scorer(trained: TrainedModel) -> AdditiveScorer | None:
    """Return the score of `trained` as a sum over features, or None if its model is not linear."""
    model, encoder = trained.model, trained.encoder
    if not (isinstance(model, LinearModel) and isinstance(encoder, Encoder)):
        return None
    return AdditiveScorer(
        lambda raw: encoder.sum_by_feature(encoder.transform(raw).astype(np.float64) * model.weights),
        lambda sums: trained.decision.calibrate_scores(model.apply_link(sums)),
    )


def size_shapley_sample(budget: float, feature_count: int, fold_count: int) -> tuple[int, int]:
    """Return the rows per fold and the references per row for which all folds score at most `budget` rows.

    Both shrink by the same factor: few rows make the mean noisy, and few references bias it upwards.
    """
    pair_count = min(budget / (2 * feature_count + 1), MAX_SHAPLEY_ROWS * MAX_REFERENCES)
    total_rows = max(sqrt(pair_count * MAX_SHAPLEY_ROWS / MAX_REFERENCES), MIN_SHAPLEY_ROWS)
    row_count = ceil(total_rows / fold_count)
    reference_count = budget / (2 * feature_count + 1) / (row_count * fold_count)
    return row_count, int(np.clip(reference_count, MIN_REFERENCES, MAX_REFERENCES))


def compute_permutation_importance(
    score: Scorer | AdditiveScorer,
    threshold: float,
    rows: RawMatrix,
    labels: NDArray[np.int64],
    rng: np.random.Generator,
    max_scored_rows: float = np.inf,
) -> Floats:
    """Return, for each feature, the expected drop in accuracy when its column of `rows` is permuted.

    A few permutations of a small holdout have high variance. A feature with few values is therefore set
    to each value in turn, weighted by its frequency, which gives the exact mean over all permutations.
    `max_scored_rows`, per feature, reduces the repeats and then the rows, which must be in random order.
    """
    repeat_count = int(np.clip(max_scored_rows / len(rows), 1, MAX_PERMUTATION_REPEATS))
    row_count = ceil(min(max_scored_rows, len(rows)))
    if isinstance(score, AdditiveScorer):
        rows = score.compute_terms(rows)  # Permuting a feature permutes its term.
    sample, labels, drops = rows[:row_count], labels[:row_count], []
    sums = sample.sum(axis=1)

    def compute_accuracies(feature_index: int, replacements: RawMatrix) -> Floats:
        if isinstance(score, AdditiveScorer):
            scores = score.apply_link(sums + (replacements - sample[:, feature_index]))
        else:
            copies = np.tile(sample, (len(replacements), 1, 1))
            copies[..., feature_index] = replacements
            scores = score(copies.reshape(-1, rows.shape[1])).reshape(len(copies), -1)
        return np.asarray(((scores >= threshold) == labels).mean(axis=1))

    (clean_accuracy,) = compute_accuracies(0, sample.T[:1])
    for feature_index, column in enumerate(rows.T):
        values, counts = np.unique(column, return_counts=True)
        if len(values) <= repeat_count:
            replacements, weights = values[:, None], counts
        else:
            replacements, weights = rng.permuted(np.tile(column, (repeat_count, 1)), axis=1), None
        accuracies = compute_accuracies(feature_index, replacements[:, :row_count])
        drops.append(clean_accuracy - np.average(accuracies, weights=weights))
    return np.array(drops)
