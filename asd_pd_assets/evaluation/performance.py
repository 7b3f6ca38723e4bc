"""The `metrics` table: performance and calibration of every model, with intervals over subjects."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from asd_pd_assets.evaluation import statistics
from asd_pd_assets.evaluation.bootstrap import (
    MODEL_COLUMNS,
    SCOPE_COLUMNS,
    Estimate,
    combine_statistics,
    iter_groups,
)
from asd_pd_assets.evaluation.estimation import ModelSample, iter_model_samples
from asd_pd_assets.evaluation.metrics import compute_predictive_values
from asd_pd_assets.evaluation.nested import is_nested
from asd_pd_assets.evaluation.nested_rates import compute_rate_intervals
from asd_pd_assets.evaluation.scores import (
    Frame,
    filter_by_keys,
    get_missing_probabilities_reason,
    get_missing_scores_reason,
    select_split,
)
from asd_pd_assets.evaluation.smoothing import compute_ici
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

_RANKING_METRICS = ("auc", "specificity_at_sensitivity", "average_precision")
_CALIBRATION_METRICS = (
    *("log_loss", "observed_expected", "ici", "ece", "brier", "confidence_mean", "confidence_std", "entropy"),
    *("calibration_slope", "calibration_intercept"),
)
_METRICS_REQUIRING_POSITIVES = ("recall", "balanced_accuracy", "f1", "ppv_at_prevalence", "npv_at_prevalence")
_ONE_CLASS_REASON = "The test rows hold one class only."
_UNDEFINED_REASONS = {
    "calibration_slope": "No finite slope fits: the scores are constant, or separate the classes completely.",
    "observed_expected": "Every score is 0.",
    "ppv_at_prevalence": "The model calls nobody positive.",
    "npv_at_prevalence": "The model calls nobody negative.",
}


def compute_metrics(predictions: Frame, settings: EvaluationSettings) -> pl.DataFrame:
    """Return one row per model and metric, with its value and interval or the reason that it is undefined."""
    records = []
    for scope, rows in iter_groups(select_split(predictions, "test"), SCOPE_COLUMNS):
        for sample in iter_model_samples(rows, MODEL_COLUMNS, settings):
            estimates = {
                **_estimate_label_metrics(sample, settings.get_prevalence(scope["benchmark"])),
                **_estimate_ranking_metrics(sample, settings),
                **_estimate_calibration_metrics(sample),
            }
            rate_intervals = {}
            if is_nested(sample.rows):
                model_rows = filter_by_keys(predictions, sample.keys).collect()
                rate_intervals = compute_rate_intervals(model_rows, settings)
            records += [
                sample.keys | record
                for record in _iter_records(estimates, rate_intervals, sample.rows, settings)
            ]
    return pl.DataFrame(records, infer_schema_length=None)


def compute_metric_interval(
    estimates: dict[str, Estimate], name: str, confidence: float
) -> tuple[float, float]:
    """Return the interval of `estimates[name]`.

    Sampling noise can only increase ECE and ICI, so a percentile interval would exclude 0 for a calibrated
    model. Their lower bound subtracts the largest likely value of `<name>_noise` instead.
    """
    low, high = estimates[name].compute_interval(confidence)
    if noise := estimates.get(f"{name}_noise"):
        low = max(estimates[name].value - noise.compute_interval(confidence)[1], 0)
    return low, high


def _estimate_label_metrics(sample: ModelSample, prevalence: float) -> dict[str, Any]:
    estimates: dict[str, Any] = sample.estimate_rates(
        combine_statistics(statistics.compute_label_metrics, statistics.compute_all_positive_f1)
    )
    values = compute_predictive_values(estimates["recall"].draws, estimates["specificity"].draws, prevalence)
    estimates |= {name: Estimate(draws) for name, draws in values.items()}
    if not sample.rows["label"].sum():
        estimates |= dict.fromkeys(_METRICS_REQUIRING_POSITIVES, _ONE_CLASS_REASON)
    return estimates


def _estimate_ranking_metrics(sample: ModelSample, settings: EvaluationSettings) -> dict[str, Any]:
    if reason := get_missing_scores_reason(sample.rows):
        return dict.fromkeys(_RANKING_METRICS, reason)
    statistic = combine_statistics(
        statistics.compute_auc,
        partial(statistics.compute_specificity_at_sensitivity, sensitivity=settings.sensitivity),
    )
    # Average precision is biased upwards in a fold with few positives.
    return sample.estimate_fold_mean(statistic) | sample.estimate_pooled(statistics.compute_average_precision)


def _estimate_calibration_metrics(sample: ModelSample) -> dict[str, Any]:
    if reason := get_missing_probabilities_reason(sample.rows):
        return dict.fromkeys((*_CALIBRATION_METRICS, "mc_dropout_std"), reason)
    statistic = combine_statistics(
        statistics.compute_log_loss,
        statistics.compute_observed_expected,
        compute_ici,
        statistics.compute_calibration_error,
        statistics.compute_brier_score,
        statistics.compute_confidence_metrics,
        statistics.compute_calibration_line,
    )
    if sample.rows["score_std"].null_count():
        return sample.estimate_pooled(statistic) | {"mc_dropout_std": "No dropout passes were made."}
    return sample.estimate_pooled(combine_statistics(statistic, statistics.compute_dropout_std))


def _iter_records(
    estimates: dict[str, Any],
    intervals: dict[str, tuple[float, float]],
    rows: pl.DataFrame,
    settings: EvaluationSettings,
) -> Iterator[dict[str, Any]]:
    """Yield a record per metric.

    `estimates` maps a metric to its `Estimate`, or to the reason for none. `intervals` take precedence.
    """
    prevalence = settings.get_prevalence(rows["benchmark"][0])
    operating_points = {
        "specificity_at_sensitivity": settings.sensitivity,
        "ppv_at_prevalence": prevalence,
        "npv_at_prevalence": prevalence,
    }
    counts = {
        "people": rows["person"].n_unique(),
        "positives": rows.filter(label=1)["person"].n_unique(),
        "folds": rows["fold"].n_unique(),
    }
    reasons = _UNDEFINED_REASONS if rows["label"].n_unique() == 2 else {}
    for name, estimate in estimates.items():
        record = {"metric": name, "at": operating_points.get(name)} | counts
        if isinstance(estimate, str):
            yield record | {"reason": estimate}
        elif np.isnan(estimate.value):
            yield record | {"reason": reasons.get(name, _ONE_CLASS_REASON)}
        elif not name.endswith("_noise"):
            low, high = intervals.get(name) or compute_metric_interval(estimates, name, settings.confidence)
            yield record | {"value": estimate.value, "ci_low": low, "ci_high": high}
