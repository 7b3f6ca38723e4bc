"""Calibration error on plain arrays: confidence against accuracy, in `BIN_COUNT` bins of equal width."""

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.evaluation.metrics import Array

BIN_COUNT = 10


def compute_confidence_and_correctness(labels: Array, scores: Array) -> tuple[Array, Array]:
    """Return the probability of each row's more probable class, and whether that class is its label."""
    return np.maximum(scores, 1 - scores), (scores >= 0.5) == labels


def assign_bins(values: Array) -> NDArray[np.intp]:
    # Rounding puts 1 - 0.3 and 0.7 in the same bin despite floating-point error.
    return np.minimum(np.round(values * BIN_COUNT, 9).astype(np.intp), BIN_COUNT - 1)


def compute_ece(labels: Array, scores: Array, weights: Array | float = 1.0) -> float:
    """Return the expected calibration error. `weights` must have a mean of 1."""
    confidence, is_correct = compute_confidence_and_correctness(np.asarray(labels), np.asarray(scores, float))
    bin_errors = np.bincount(assign_bins(confidence), weights * (confidence - is_correct))
    return float(np.abs(bin_errors).sum() / len(confidence))
