"""The nine perturbations of the holdout, and the task that scores them with a stored model."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.screening.models.base import Scores, VersionedModelSpec
from asd_pd_assets.screening.training.encoding import Dataset, Encoder, FrameEncoder, Indices, RawMatrix
from asd_pd_assets.screening.training.pipeline import TrainedModel

Scorer = Callable[[RawMatrix], Scores]

STRENGTHS = (0.1, 0.2, 0.3)
REMOVAL_COUNTS = (1, 2, 3)
PERTURBATIONS = (
    *(("flip", strength) for strength in STRENGTHS),
    *(("noise", strength) for strength in STRENGTHS),
    *(("removal", count) for count in REMOVAL_COUNTS),
)
# Over all folds. Fewer test rows are repeated, so that the sampling error of one draw does not rank models.
MIN_PERTURBED_ROWS = 500
_PROBE_ROW_COUNT = 200
_PROBE_OFFSET = 1e-6
_MAX_CONTINUOUS_CHANGE = 1e-3  # Of a score, when an input moves by _PROBE_OFFSET.


def score_perturbations(
    versioned_spec: VersionedModelSpec,
    archive: bytes,
    training: Dataset,
    holdout: Dataset,
    ranking: Indices,
    seed: int,
    fold_count: int,
) -> Arrays:
    """Return the `accuracy` per perturbation and row of `holdout`, which is one of `fold_count` test sets.

    `ranking` orders the features by importance.
    """
    categories, kinds = {**training.categories, **holdout.categories}, list(holdout.features.values())
    trained = TrainedModel.from_bytes(archive, versioned_spec.spec).with_categories(categories)
    score: Scorer = trained.predict_scores
    if isinstance(trained.encoder, FrameEncoder):
        score = restrict_to_supported_values(score, training.raw, kinds)
    accuracy = compute_perturbed_accuracy(
        score,
        holdout.raw,
        holdout.labels,
        training=training.raw,
        kinds=kinds,
        ranking=ranking,
        threshold=trained.decision.threshold,
        seed=seed,
        repeat_count=ceil(MIN_PERTURBED_ROWS / fold_count / len(holdout.raw)),
    )
    return {"accuracy": accuracy}


def compute_perturbed_accuracy(
    score: Scorer,
    rows: RawMatrix,
    labels: NDArray[np.int64],
    *,
    training: RawMatrix,
    kinds: Sequence[str],
    ranking: Indices,
    threshold: float,
    seed: int,
    repeat_count: int = 1,
) -> NDArray[np.float64]:
    """Return the proportion of correct predictions per perturbation and row. Draws depend on `seed` only."""
    rng = np.random.default_rng(seed)
    return np.array(
        [
            ((score(perturbed) >= threshold).reshape(-1, len(rows)) == labels).mean(axis=0)
            for perturbed in _iter_perturbations(rows, training, kinds, ranking, repeat_count, rng)
        ]
    )


def _iter_perturbations(
    rows: RawMatrix,
    training: RawMatrix,
    kinds: Sequence[str],
    ranking: Indices,
    repeat_count: int,
    rng: np.random.Generator,
) -> Iterator[RawMatrix]:
    is_binary, is_ordinal, is_continuous = (
        np.array(kinds) == kind for kind in ("binary", "ordinal", "continuous")
    )
    ordinal_levels = {index: _find_levels(training[:, index]) for index in np.flatnonzero(is_ordinal)}
    encoders = Encoder.fit(training, kinds).columns
    repeated = np.tile(rows, (repeat_count, 1))
    for probability in STRENGTHS:
        # A number or category has no opposite, so it is replaced by that of a random training row.
        resampled = np.take_along_axis(training, rng.integers(len(training), size=repeated.shape), axis=0)
        is_flipped = rng.random(repeated.shape) < probability
        for index, levels in ordinal_levels.items():
            resampled[:, index] = _move_one_level(repeated[:, index], levels, rng)
        yield np.where(is_flipped, np.where(is_binary, 1 - repeated, resampled), repeated)
    deviations = np.nan_to_num([encoder.scale for encoder in encoders], posinf=0)
    noise_scales = np.where(is_continuous, deviations, is_binary)
    for strength in STRENGTHS:
        noise = rng.normal(0, strength, repeated.shape)
        noisy = repeated + noise * noise_scales
        for index, levels in ordinal_levels.items():
            # As for a binary feature, `strength` is relative to the width of the scale.
            noisy[:, index] = _shift_levels(repeated[:, index], levels, noise[:, index] * (len(levels) - 1))
        yield np.where(is_binary, noisy.clip(0, 1), noisy)
    medians = np.array([encoder.fill for encoder in encoders])
    neutral_values = np.select([is_binary, is_continuous | is_ordinal], [0, medians], np.nan)
    for count in REMOVAL_COUNTS:
        yield np.where(np.isin(np.arange(len(kinds)), ranking[:count]), neutral_values, rows)


def _find_levels(values: RawMatrix) -> RawMatrix:
    return np.unique(values[~np.isnan(values)])


def _shift_levels(values: RawMatrix, levels: RawMatrix, steps: RawMatrix) -> RawMatrix:
    """Return `values` moved by the rounded `steps` within `levels`. A missing value stays missing."""
    if len(levels) < 2:
        return values
    indices = np.searchsorted(levels, values).clip(max=len(levels) - 1)
    shifted = (indices + steps.round().astype(int)).clip(0, len(levels) - 1)
    return np.where(np.isnan(values) | (shifted == indices), values, levels[shifted])


def _move_one_level(values: RawMatrix, levels: RawMatrix, rng: np.random.Generator) -> RawMatrix:
    """Return each of `values` moved to an adjacent level: either one, or inwards at the ends of the scale."""
    steps = rng.choice([-1.0, 1.0], len(values))
    moved = _shift_levels(values, levels, steps)
    return np.where(moved == values, _shift_levels(values, levels, -steps), moved)


def restrict_to_supported_values(score: Scorer, training: RawMatrix, kinds: Sequence[str]) -> Scorer:
    """Return `score` for a model whose own preprocessing may not support perturbed values.

    A binary feature that the model treats as a category is rounded to 0 or 1. A categorical feature that
    may not be missing is filled with its most frequent `training` value. Both are detected by probing.
    """
    rows = training[:_PROBE_ROW_COUNT]
    clean_scores = score(rows)

    def measure_change(index: int, values: RawMatrix | float) -> float:
        probe = rows.copy()
        probe[:, index] = values
        try:
            return float(np.abs(score(probe) - clean_scores).max())
        except ValueError, TypeError, KeyError:
            return np.inf

    is_rounded, fill_values = np.zeros(len(kinds), bool), np.full(len(kinds), np.nan)
    for index, (kind, encoder) in enumerate(zip(kinds, Encoder.fit(training, kinds).columns, strict=True)):
        if kind == "binary":
            shifted = np.abs(rows[:, index] - _PROBE_OFFSET)
            is_rounded[index] = measure_change(index, shifted) > _MAX_CONTINUOUS_CHANGE
        elif encoder.categories and np.isinf(measure_change(index, np.nan)):
            fill_values[index] = encoder.categories[0]

    def score_supported_values(raw: RawMatrix) -> Scores:
        return score(np.where(np.isnan(raw), fill_values, np.where(is_rounded, raw.round(), raw)))

    return score_supported_values
