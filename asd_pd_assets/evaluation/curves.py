"""Reliability bins, calibration curves, ROC curves and decision curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from asd_pd_assets.evaluation.bootstrap import (
    MODEL_COLUMNS,
    SCOPE_COLUMNS,
    Bootstrap,
    WeightedSample,
    iter_groups,
    pool_columns,
)
from asd_pd_assets.evaluation.calibration import BIN_COUNT, assign_bins, compute_confidence_and_correctness
from asd_pd_assets.evaluation.metrics import Array
from asd_pd_assets.evaluation.scores import (
    Frame,
    get_missing_probabilities_reason,
    get_missing_scores_reason,
    select_split,
)
from asd_pd_assets.evaluation.smoothing import fit_calibration_curve
from asd_pd_assets.evaluation.weights import compute_row_weights
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

FALSE_POSITIVE_RATES = RISKS = np.arange(101) / 100
LOCAL_WINDOW = 0.1
RISK_THRESHOLDS = np.array([1, 2, *range(5, 100, 5)]) / 100


def _concat_with_keys(groups: list[tuple[dict[str, Any], pl.DataFrame]]) -> pl.DataFrame:
    frames = [
        frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in keys.items())
        for keys, frame in groups
    ]
    return pl.concat(frames) if frames else pl.DataFrame()


def _iter_pooled_models(
    predictions: Frame, settings: EvaluationSettings
) -> Iterator[tuple[dict[str, Any], pl.DataFrame, Bootstrap]]:
    """Yield each model's keys, its test rows of all folds and seeds, and their bootstrap."""
    test_rows = pool_columns(select_split(predictions, "test"), "fold", "seed")
    for _, rows in iter_groups(test_rows, SCOPE_COLUMNS):
        bootstrap = Bootstrap(rows, settings)
        for keys, model_rows in iter_groups(bootstrap.rows, MODEL_COLUMNS):
            yield keys, model_rows, bootstrap


def compute_calibration_bins(predictions: Frame) -> pl.DataFrame:
    """Return the `calibration_bins` table, for the models whose scores are probabilities."""
    groups = []
    for keys, rows in iter_groups(select_split(predictions, "test"), MODEL_COLUMNS):
        if get_missing_probabilities_reason(rows):
            continue
        label, score = rows["label"].to_numpy(), rows["score"].to_numpy()
        weights = compute_row_weights(rows)
        values_by_kind = {
            "confidence": compute_confidence_and_correctness(label, score),
            "probability": (score, label),
        }
        for kind, (expected, observed) in values_by_kind.items():
            bins = (
                rows.select(
                    "subject", bin=assign_bins(expected), expected=expected, observed=observed, weight=weights
                )
                .group_by("bin")
                .agg(
                    # A parallel sum's rounding error varies between runs, and would change the table's hash.
                    ((pl.col("expected", "observed") * pl.col("weight")).sum() / pl.sum("weight")).round(10),
                    people=pl.col("subject").n_unique(),
                    share=(pl.sum("weight") / rows.height).round(10),
                )
                .sort("bin")
                .with_columns(
                    lower=pl.col("bin") / BIN_COUNT,
                    upper=(pl.col("bin") + 1) / BIN_COUNT,
                    bin=pl.col("bin") + 1,
                )
            )
            groups.append((keys | {"kind": kind}, bins))
    return _concat_with_keys(groups)


def compute_calibration_curves(predictions: Frame, settings: EvaluationSettings) -> pl.DataFrame:
    """Return the `calibration_curves` table, for the models whose scores are probabilities."""
    groups = []
    for keys, rows, bootstrap in _iter_pooled_models(predictions, settings):
        if get_missing_probabilities_reason(rows):
            continue
        risk_indices = np.rint(rows["score"].to_numpy() * (len(RISKS) - 1)).astype(np.intp)
        shares = (np.bincount(risk_indices, compute_row_weights(rows), len(RISKS)) / rows.height).round(10)
        estimates = list(bootstrap.estimate_statistic(rows, _compute_observed_proportions).values())
        observed = np.array([estimate.value for estimate in estimates])
        low, high = np.transpose([estimate.compute_interval(settings.confidence) for estimate in estimates])
        local_low, local_high = _compute_local_interval(
            observed, shares * rows["subject"].n_unique(), settings.confidence
        )
        points = {
            "risk": RISKS,
            "observed": observed,
            "ci_low": np.minimum(low, local_low),
            "ci_high": np.maximum(high, local_high),
            "share": shares,
        }
        groups.append((keys, pl.DataFrame(points)[int(risk_indices.min()) : int(risk_indices.max()) + 1]))
    return _concat_with_keys(groups)


def _compute_local_interval(observed: Array, subject_counts: Array, confidence: float) -> Array:
    """Return Jeffreys' interval of each proportion, over the subjects within LOCAL_WINDOW of its risk.

    The loess bridges a gap between scores, where its own band would be as narrow as at both ends.
    """
    from scipy.special import betaincinv

    counts = (np.abs(RISKS - RISKS[:, None]) < LOCAL_WINDOW + 1e-9) @ subject_counts
    tails = np.array([[1 - confidence], [1 + confidence]]) / 2
    return np.asarray(betaincinv(counts * observed + 0.5, counts * (1 - observed) + 0.5, tails).round(10))


def _compute_observed_proportions(sample: WeightedSample) -> dict[str, Array]:
    curve = fit_calibration_curve(sample)
    proportions = curve.build_interpolation_matrix(RISKS) @ curve.draws
    return dict(zip(map(str, RISKS), proportions.clip(0, 1), strict=True))


def compute_roc_curves(predictions: Frame) -> pl.DataFrame:
    """Return the `roc_curves` table: each model's mean curve over folds and seeds, as for the AUC.

    Curves are sampled at FALSE_POSITIVE_RATES, so that no point corresponds to one subject.
    """
    groups = []
    for keys, rows in iter_groups(select_split(predictions, "test"), MODEL_COLUMNS):
        if get_missing_scores_reason(rows):
            continue
        folds = rows.select("task", "fold", "seed", "subject", "label", "score").partition_by("fold", "seed")
        curves = [_interpolate_roc_curve(fold) for fold in folds if fold["label"].n_unique() == 2]
        if curves:
            points = {"false_positive_rate": FALSE_POSITIVE_RATES, "sensitivity": np.mean(curves, 0)}
            groups.append((keys, pl.DataFrame(points)))
    return _concat_with_keys(groups)


def _interpolate_roc_curve(rows: pl.DataFrame) -> Array:
    label, weights = rows["label"].to_numpy(), compute_row_weights(rows)
    score_ranks = np.unique(-rows["score"].to_numpy(), return_inverse=True)[1]
    tp, fp = (np.append(0, np.bincount(score_ranks, mask * weights).cumsum()) for mask in (label, 1 - label))
    # Rounding keeps floating-point error in `weights` from moving a step across a grid point.
    return np.interp(FALSE_POSITIVE_RATES, (fp / fp[-1]).round(12), tp / tp[-1])


def compute_decision_curves(predictions: Frame, settings: EvaluationSettings) -> pl.DataFrame:
    """Return the `decision_curves` table: each model's net benefit at each of RISK_THRESHOLDS."""
    records = []
    for keys, model_rows, bootstrap in _iter_pooled_models(predictions, settings):
        # Without probabilities, the predicted label applies at every threshold.
        basis = "predicted" if get_missing_probabilities_reason(model_rows) else "score"
        scored_rows = model_rows.with_columns(score=pl.col(basis).cast(pl.Float64))
        weights = compute_row_weights(model_rows)
        prevalence = float(np.average(model_rows["label"].to_numpy(), weights=weights))
        net_benefits = bootstrap.estimate_statistic(scored_rows, _compute_net_benefits).values()
        for threshold, net_benefit in zip(RISK_THRESHOLDS, net_benefits, strict=True):
            low, high = net_benefit.compute_interval(settings.confidence)
            point = {
                "threshold": threshold,
                "net_benefit": net_benefit.value,
                "ci_low": low,
                "ci_high": high,
                "net_benefit_all": prevalence - (1 - prevalence) * threshold / (1 - threshold),
                "basis": basis,
            }
            records.append(keys | point)
    return pl.DataFrame(records, infer_schema_length=None)


def _compute_net_benefits(sample: WeightedSample) -> dict[str, Array]:
    counts_below = sample.count_below_thresholds(RISK_THRESHOLDS)
    fp, tp = (counts_below[:, -1:] - counts_below[:, :-1]) / sample.total_weight
    odds = RISK_THRESHOLDS / (1 - RISK_THRESHOLDS)
    return dict(zip(map(str, RISK_THRESHOLDS), tp - fp * odds[:, None], strict=True))
