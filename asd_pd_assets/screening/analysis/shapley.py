"""Interventional Shapley values of any scoring function: exact for a few binary features, else sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, comb

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.screening.models.libraries import import_shap, seed_global_generator
from asd_pd_assets.screening.training.encoding import Indices, RawMatrix

Floats = NDArray[np.float64]
Scorer = Callable[[RawMatrix], Floats]

MAX_EXACT_FEATURES = 12
_BATCH_CELL_COUNT = 2**20  # Of the masked rows in one call of a scorer.


@dataclass(frozen=True)
class AdditiveScorer:
    """A score that is `apply_link` of a sum with one term per feature. `compute_terms` keeps the shape."""

    compute_terms: Callable[[RawMatrix], Floats]
    apply_link: Callable[[Floats], Floats]


def can_enumerate_patterns(*matrices: RawMatrix) -> bool:
    """Return whether all `matrices` have at most MAX_EXACT_FEATURES columns, with values 0 and 1 only."""
    return all(raw.shape[1] <= MAX_EXACT_FEATURES and _is_binary_row(raw).all() for raw in matrices)


def cache_pattern_scores(score: Scorer, feature_count: int) -> Scorer:
    """Return `score` with a lookup table for all rows that consist of 0 and 1."""
    pattern_scores = score(_enumerate_patterns(feature_count))

    def score_with_cache(raw: RawMatrix) -> Floats:
        is_cached, scores = _is_binary_row(raw), np.empty(len(raw))
        scores[is_cached] = pattern_scores[_to_pattern_indices(raw[is_cached])]
        if not is_cached.all():
            scores[~is_cached] = score(raw[~is_cached])
        return scores

    return score_with_cache


def compute_exact_shapley(score: Scorer, rows: RawMatrix, background: RawMatrix) -> Floats:
    """Return the interventional Shapley values of binary `rows` against the whole `background`.

    A coalition's value depends only on the row's bits inside it and the background's bits outside it,
    so two sums over the patterns give it for all rows at once.
    """
    feature_count = rows.shape[1]
    patterns = np.arange(2**feature_count)
    pattern_scores = score(_enumerate_patterns(feature_count))
    frequencies = np.bincount(_to_pattern_indices(background), minlength=len(patterns)) / len(background)
    explained, inverse = np.unique(_to_pattern_indices(rows), return_inverse=True)
    values = np.empty((len(patterns), len(explained)))
    for coalition in patterns:
        outside = patterns & ~coalition
        weights = np.bincount(outside, frequencies)[outside]
        values[coalition] = np.bincount(patterns & coalition, pattern_scores * weights)[explained & coalition]
    is_member = _enumerate_patterns(feature_count).astype(bool)
    sizes = is_member.sum(axis=1, keepdims=True)
    size_weights = np.array(
        [1 / (feature_count * comb(feature_count - 1, size)) for size in range(feature_count)] + [0.0]
    )
    coefficients = np.where(is_member, size_weights[sizes - 1], -size_weights[sizes])
    return np.asarray((values.T @ coefficients)[inverse])


def estimate_shapley(
    score: Scorer | AdditiveScorer,
    rows: RawMatrix,
    background: RawMatrix,
    rng: np.random.Generator,
    reference_count: int,
) -> Floats:
    """Estimate the Shapley values of `rows`, each against `reference_count` random rows of `background`.

    shap explains a function of 0/1 coalition masks, because its tabular masker treats close values as
    equal. That function has one output per pair of a row and a reference. Each pair assigns the mask's
    columns to features by its row of `orders`, so shap's one permutation is independent between pairs.
    """
    feature_count, explained = rows.shape[1], rows.repeat(reference_count, axis=0)
    references = background[rng.integers(len(background), size=len(explained))]
    orders = rng.permuted(np.tile(np.arange(feature_count), (len(explained), 1)), axis=1)

    def score_coalitions(masks: Floats) -> Floats:
        if isinstance(score, AdditiveScorer):
            return _score_masked_terms(score, masks, explained, references, orders)
        return _score_masked_rows(score, masks == 1, explained, references, orders)

    empty, full = np.zeros((1, feature_count)), np.ones((1, feature_count))
    mask_count = 2 * feature_count + 1
    with seed_global_generator(0):
        explainer = import_shap().PermutationExplainer(score_coalitions, empty, seed=0)
        explanation = explainer(full, max_evals=mask_count, batch_size=mask_count, silent=True)
    values = np.take_along_axis(explanation.values.reshape(feature_count, -1).T, orders, axis=1)
    return np.asarray(values.reshape(len(rows), reference_count, feature_count).mean(axis=1))


def _score_masked_rows(
    score: Scorer, masks: NDArray[np.bool_], rows: RawMatrix, references: RawMatrix, orders: Indices
) -> Floats:
    """Return the score of each pair under each of `masks`, with shape (masks, pairs)."""
    batch_size, scores = ceil(_BATCH_CELL_COUNT / masks.size), []
    for start in range(0, len(rows), batch_size):
        batch = slice(start, start + batch_size)
        masked = np.where(masks.take(orders[batch], axis=1), rows[batch], references[batch])
        scores.append(score(masked.reshape(-1, rows.shape[1])).reshape(len(masks), -1))
    return np.hstack(scores)


def _score_masked_terms(
    score: AdditiveScorer, masks: Floats, rows: RawMatrix, references: RawMatrix, orders: Indices
) -> Floats:
    """Return what `_score_masked_rows` would, by one matrix product."""
    reference_terms = score.compute_terms(references)
    changes = np.take_along_axis(score.compute_terms(rows) - reference_terms, orders.argsort(axis=1), axis=1)
    return score.apply_link(reference_terms.sum(axis=1) + masks @ changes.T)


def _enumerate_patterns(feature_count: int) -> RawMatrix:
    return (np.arange(2**feature_count)[:, None] >> np.arange(feature_count) & 1).astype(np.float64)


def _is_binary_row(raw: RawMatrix) -> NDArray[np.bool_]:
    return np.asarray(((raw == 0) | (raw == 1)).all(axis=1))


def _to_pattern_indices(raw: RawMatrix) -> NDArray[np.int64]:
    return np.asarray(raw.astype(np.int64) @ (1 << np.arange(raw.shape[1])))
