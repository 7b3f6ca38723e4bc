"""Each metric as a function of weighted sums, so that one call gives its value in every bootstrap draw."""

import numpy as np

from asd_pd_assets.evaluation.bootstrap import PSEUDO_COUNT, WeightedSample
from asd_pd_assets.evaluation.calibration import BIN_COUNT, assign_bins, compute_confidence_and_correctness
from asd_pd_assets.evaluation.logistic import (
    build_design_matrix,
    compute_logits,
    compute_probabilities,
    fit_intercept,
    fit_line,
)
from asd_pd_assets.evaluation.metrics import (
    Array,
    compute_log_losses,
    compute_rates,
    compute_ratio,
    encode_outcomes,
)

_OBSERVED_ROWS, _PSEUDO_ROWS = slice(None, -PSEUDO_COUNT), slice(-PSEUDO_COUNT, None)
_MAX_RECALL_STEPS = 50


def compute_label_metrics(sample: WeightedSample) -> dict[str, Array]:
    return compute_rates(sample.sum_by_category(encode_outcomes(sample.label, sample.predicted), 4))


def compute_all_positive_f1(sample: WeightedSample) -> dict[str, Array]:
    negatives, positives = sample.sum_by_category(sample.label, 2)
    return {"f1_all_positive": 2 * positives / (2 * positives + negatives)}


def compute_auc(sample: WeightedSample) -> dict[str, Array]:
    observed = sample.observed
    concordant, total = _count_concordant_pairs(
        sample.label, sample.score, observed["label"], observed["score"], observed["weight"]
    )
    return {"auc": _compute_concordance(sample, concordant, total)}


def compute_age_adjusted_auc(sample: WeightedSample, window: float) -> dict[str, Array]:
    """Return the AUC over pairs of a positive and a negative whose ages differ by at most `window` years."""
    label, score, age, weight = (sample.observed[name] for name in ("label", "score", "age", "weight"))
    concordant, total = np.zeros((2, len(sample.label)))
    for years in np.unique(age):
        indices, in_window = np.flatnonzero(age == years), np.abs(age - years) <= window
        concordant[indices], total[indices] = _count_concordant_pairs(
            label[indices], score[indices], label[in_window], score[in_window], weight[in_window]
        )
    # Pseudo-observations have no age. They pair with all rows, scaled to the mean pair count of a row.
    pseudo_concordant, pseudo_total = _count_concordant_pairs(
        sample.label[_PSEUDO_ROWS], sample.score[_PSEUDO_ROWS], label, score, weight
    )
    total[_PSEUDO_ROWS] = total[_OBSERVED_ROWS].mean()
    concordant[_PSEUDO_ROWS] = compute_ratio(pseudo_concordant, pseudo_total, 0) * total[_PSEUDO_ROWS]
    return {"age_adjusted_auc": _compute_concordance(sample, concordant, total)}


def _count_concordant_pairs(
    label: Array, score: Array, other_label: Array, other_score: Array, other_weight: Array
) -> tuple[Array, Array]:
    """Return each row's weighted counts of concordant pairs and of all pairs with the opposite class."""
    concordant, total = np.empty((2, len(label)))
    for row_label, sign in ((1, 1), (0, -1)):
        mask, other_mask = label == row_label, other_label != row_label
        weights = other_weight[other_mask]
        concordant[mask] = _sum_weights_below(sign * score[mask], sign * other_score[other_mask], weights)
        total[mask] = weights.sum()
    return concordant, total


def _sum_weights_below(thresholds: Array, scores: Array, weights: Array) -> Array:
    """Return the sum of the `weights` of the `scores` below each threshold. A tie counts one half."""
    order = np.argsort(scores)
    cumulative = np.append(0, weights[order].cumsum())
    left, right = (cumulative[scores[order].searchsorted(thresholds, side)] for side in ("left", "right"))
    return np.asarray((left + right) / 2)


def _compute_concordance(sample: WeightedSample, concordant: Array, total: Array) -> Array:
    """Return the AUC of each draw by DeLong's expansion, which is linear in each class's placement values."""
    negatives, positives = compute_ratio(
        sample.sum_by_category(sample.label, 2, concordant), sample.sum_by_category(sample.label, 2, total)
    )
    return np.clip(positives + (negatives - negatives[0]), 0, 1)


def find_threshold_index(weights: Array, sensitivity: float) -> int:
    """Return the index, among positives sorted by score, of the highest threshold reaching `sensitivity`."""
    false_negatives = weights.cumsum()
    max_false_negatives = false_negatives[-1] * (1 - sensitivity) + 1e-9
    return min(int(false_negatives.searchsorted(max_false_negatives, "right")), len(weights) - 1)


def compute_specificity_at_sensitivity(sample: WeightedSample, sensitivity: float) -> dict[str, Array]:
    """Return the specificity at the first point of the ROC curve that reaches `sensitivity`."""
    positive_indices = np.flatnonzero(sample.observed["label"] == 1)
    order = positive_indices[np.argsort(sample.observed["score"][positive_indices])]
    scores = sample.observed["score"][order]
    if not scores.size:
        return {"specificity_at_sensitivity": np.full(sample.draw_count, np.nan)}
    # A draw's threshold is near the observed one, so candidates are spaced geometrically around it.
    offsets = np.append(0, (len(scores) ** np.linspace(0, 1, 100)).round()).astype(np.intp)
    ranks = find_threshold_index(sample.observed["weight"][order], sensitivity) + np.append(-offsets, offsets)
    thresholds = np.union1d(scores[ranks.clip(0, len(scores) - 1)], sample.score.min())
    counts_below = sample.count_below_thresholds(thresholds)
    specificities, false_negative_rates = compute_ratio(counts_below[:, :-1], counts_below[:, -1:])
    threshold_indices = (false_negative_rates <= 1 - sensitivity + 1e-9).sum(0).clip(1) - 1
    return {"specificity_at_sensitivity": specificities[threshold_indices, np.arange(sample.draw_count)]}


def compute_f1_with_threshold_noise(sample: WeightedSample) -> dict[str, Array]:
    """Return F1, in draws that each choose the threshold anew, for the observed sensitivity.

    Under nested cross-validation the test subjects chose each other's thresholds. With few positives, that
    noise moves F1 further than the counts at a fixed threshold can.
    """
    rates = compute_label_metrics(sample)
    sensitivity = rates["recall"][0]
    specificity = compute_specificity_at_sensitivity(sample, sensitivity)["specificity_at_sensitivity"]
    negatives, positives = sample.sum_by_category(sample.label, 2)
    tp = sensitivity * positives
    rechosen = compute_ratio(2 * tp, tp + positives + (1 - specificity) * negatives, 0)
    return {"f1": np.clip(rates["f1"][0] + (rechosen - rechosen[0]), 0, 1)}


def compute_average_precision(sample: WeightedSample) -> dict[str, Array]:
    """Return the mean precision at the positives' scores. Draws vary as it does on a subset of them."""
    label, score, weight = (sample.observed[name] for name in ("label", "score", "weight"))
    if label.min() == label.max():
        return {"average_precision": np.full(sample.draw_count, np.nan)}
    score_ranks = np.unique(score, return_inverse=True)[1]
    observed = _integrate_precision(*(np.bincount(score_ranks, weight * mask) for mask in (1 - label, label)))
    positive_scores = np.unique(score[label == 1])
    thresholds = positive_scores[:: 1 + len(positive_scores) // _MAX_RECALL_STEPS]
    draws = _integrate_precision(*np.diff(sample.count_below_thresholds(thresholds), axis=1, prepend=0))
    return {"average_precision": np.clip(observed + (draws - draws[0]), 0, 1)}


def _integrate_precision(negatives: Array, positives: Array) -> Array:
    """Return the average precision, given each class's counts by ascending score along the first axis."""
    fp, tp = negatives[::-1].cumsum(0), positives[::-1].cumsum(0)
    return np.asarray((positives[::-1] * compute_ratio(tp, tp + fp, 0)).sum(0) / tp[-1])


def compute_log_loss(sample: WeightedSample) -> dict[str, Array]:
    return {"log_loss": sample.compute_mean(compute_log_losses(sample.label, sample.score))}


def compute_observed_expected(sample: WeightedSample) -> dict[str, Array]:
    """Return the number of positives over the sum of the scores."""
    observed, expected = sample.compute_sum(sample.label), sample.compute_sum(sample.score)
    return {"observed_expected": compute_ratio(observed, expected)}


def compute_brier_score(sample: WeightedSample) -> dict[str, Array]:
    return {"brier": sample.compute_mean((sample.score - sample.label) ** 2)}


def compute_calibration_error(sample: WeightedSample) -> dict[str, Array]:
    """Return `ece`, and `ece_noise`: the L1 distance from the observed bins, which bounds ECE's error."""
    confidence, is_correct = compute_confidence_and_correctness(sample.label, sample.score)
    bin_sums = sample.sum_by_category(assign_bins(confidence), BIN_COUNT, confidence - is_correct)
    bin_errors = bin_sums / sample.total_weight
    return {"ece": np.abs(bin_errors).sum(0), "ece_noise": np.abs(bin_errors - bin_errors[:, :1]).sum(0)}


def compute_confidence_metrics(sample: WeightedSample) -> dict[str, Array]:
    confidence = compute_confidence_and_correctness(sample.label, sample.score)[0]
    complement = np.maximum(1 - confidence, np.finfo(float).tiny)
    mean = sample.compute_mean(confidence)
    variance = sample.compute_mean((confidence - mean[0]) ** 2) - (mean - mean[0]) ** 2
    return {
        "confidence_mean": mean,
        "confidence_std": np.sqrt(variance.clip(0)),
        "entropy": sample.compute_mean(-confidence * np.log2(confidence) - complement * np.log2(complement)),
    }


def compute_dropout_std(sample: WeightedSample) -> dict[str, Array]:
    score_std = sample.observed["score_std"]
    pseudo_std = np.full(PSEUDO_COUNT, score_std.mean())
    return {"mc_dropout_std": sample.compute_mean(np.append(score_std, pseudo_std))}


def compute_calibration_line(sample: WeightedSample) -> dict[str, Array]:
    """Return Cox's calibration slope, and the intercept with the slope fixed at 1.

    Only the observed sample is fitted. The other draws are first-order expansions around that fit.
    """
    slope, intercept = np.full((2, sample.draw_count), np.nan)
    logits = compute_logits(sample.score)
    label, observed_logits = sample.observed["label"], logits[_OBSERVED_ROWS]
    negatives, positives = observed_logits[label == 0], observed_logits[label == 1]
    if negatives.size and positives.size:
        observed_intercept = fit_intercept(observed_logits, label, sample.observed["weight"])
        fitted = compute_probabilities(logits + observed_intercept)
        gradient = sample.compute_sum(sample.label - fitted)
        intercept = observed_intercept + gradient / sample.compute_sum(fitted * (1 - fitted))
        # The maximum-likelihood slope is finite only if the classes overlap.
        if positives.min() < negatives.max() and negatives.min() < positives.max():
            slope = _compute_calibration_slope(sample, observed_logits)
    return {"calibration_slope": slope, "calibration_intercept": intercept}


def _compute_calibration_slope(sample: WeightedSample, logits: Array) -> Array:
    label, weight = sample.observed["label"], sample.observed["weight"]
    coefficients = fit_line(logits, label, weight)
    if np.isnan(coefficients).any():
        return np.full(sample.draw_count, np.nan)
    design = build_design_matrix(logits)
    fitted = compute_probabilities(design @ coefficients)
    slope_covariance = np.linalg.pinv(design.T * (weight * fitted * (1 - fitted)) @ design)[1]
    influence = design @ slope_covariance * (label - fitted)
    noise = sample.compute_sum(np.append(influence, np.zeros(PSEUDO_COUNT)))
    # With few misclassified rows the residuals understate the noise. Its lower bound is the model-based
    # standard error with one row per subject.
    min_std = np.sqrt(slope_covariance[1] * len(label) / len(np.unique(sample.observed["person"])))
    # The slope does not have the residuals' skewness, so every second draw is negated.
    symmetric_noise = (noise - noise[0]) * (-1) ** np.arange(len(noise))
    return coefficients[1] + symmetric_noise * np.maximum(1, compute_ratio(min_std, noise.std(), 1))
