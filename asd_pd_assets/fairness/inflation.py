"""The variance inflation of a contrast of rates that nested cross-validation measured."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.fairness.distributions import FloatArray, IndexArray
from asd_pd_assets.fairness.rates import ConfusionMatrix, RateCounts, RateDefinition
from asd_pd_assets.fairness.refitting import compute_refit_variance

# The inflation is BASE_INFLATION + REFIT_WEIGHT * τ, from the simulations in benchmarks/nested_cv.py.
# Part of the folds' shared training noise is common to both groups, and cancels in their contrast.
BASE_INFLATION = 1.5
# The fits share most of their training rows, so they differ less than fits on independent samples would.
REFIT_WEIGHT = 3.0


class Refits(NamedTuple):
    """The results of every fit that was trained without a test row's subject.

    Attributes:
        predicted: Shape (fits, rows): each fit's predicted class.
        folds: Each row's outer fold, which is the index of the fit that gave its test prediction.
    """

    predicted: NDArray[np.int8]
    folds: NDArray[np.int64]

    def select_rows(self, rows: IndexArray) -> Refits:
        return Refits(self.predicted[:, rows], self.folds[rows])


class RateInfluence(NamedTuple):
    """A group's rate, linearized in its subjects' results.

    Attributes:
        rate: The test rate, shrunk away from 0 and 1 so that its logarithm and variance are usable.
        binomial_variance: The variance of the rate for independent subjects.
        residuals: Shape (fits, subjects): each subject's contribution to each fit's deviation from `rate`.
            Subjects on whom all fits agree add no variance between fits, and are omitted.
        folds: The outer fold of each of those subjects.
    """

    rate: float
    binomial_variance: float
    residuals: FloatArray
    folds: NDArray[np.int64]


def compute_rate_influence(
    matrix: ConfusionMatrix, refits: Refits, definition: RateDefinition, counts: RateCounts
) -> RateInfluence:
    """Return the influence of the subjects of `matrix` on a rate whose denominator is not empty.

    The residual, numerator - rate * denominator, also covers PPV and NPV, whose denominators vary by fit.
    """
    rate = (counts["count"] + 0.5) / (counts["total"] + 1)
    residual_by_cell = np.zeros(4)
    residual_by_cell[[definition.numerator_cell, definition.complement_cell]] = 1 - rate, -rate
    labels = matrix.cells // 2
    is_weighted = np.ones(len(labels), bool)
    if definition.is_conditional_on_label:
        is_weighted = labels == definition.numerator_cell // 2
    weights = np.zeros(len(labels))
    weights[is_weighted] = matrix.compute_weights(is_weighted)
    weights /= weights[residual_by_cell[matrix.cells] != 0].sum()

    rows = np.flatnonzero(is_weighted & (refits.predicted != refits.predicted[0]).any(axis=0))
    subjects = rows if matrix.subject_index is None else matrix.subject_index[rows]
    _, first_rows, subject_index = np.unique(subjects, return_index=True, return_inverse=True)
    row_residuals = weights[rows] * residual_by_cell[2 * labels[rows] + refits.predicted[:, rows]]
    residuals = np.array([np.bincount(subject_index, values) for values in row_residuals], dtype=float)
    return RateInfluence(rate, rate * (1 - rate) / counts["total"], residuals, refits.folds[rows[first_rows]])


def compute_variance_inflation(group: RateInfluence, reference: RateInfluence, contrast: str) -> float:
    """Return the divisor of the counts. τ is the contrast's refit variance over its binomial variance."""
    rates = np.array([group.rate, reference.rate])
    # The derivatives of the contrast, on the working scale, with respect to the two rates.
    divisors = {"ratio": rates, "odds_ratio": rates * (1 - rates), "difference": np.ones(2)}
    slopes = np.array([1, -1]) / divisors[contrast]
    refit_variance = compute_refit_variance(
        np.hstack([group.residuals, reference.residuals]),
        slopes.repeat([len(group.folds), len(reference.folds)]),
        np.append(group.folds, reference.folds),
    )
    binomial_variance = slopes**2 @ [group.binomial_variance, reference.binomial_variance]
    return BASE_INFLATION + REFIT_WEIGHT * refit_variance / float(binomial_variance)
