"""The `recalibration` table: Platt scaling, fitted on validation rows and evaluated on test rows."""

import numpy as np
import polars as pl

from asd_pd_assets.evaluation import statistics
from asd_pd_assets.evaluation.bootstrap import (
    MODEL_COLUMNS,
    SCOPE_COLUMNS,
    Bootstrap,
    combine_statistics,
    iter_groups,
    pool_columns,
)
from asd_pd_assets.evaluation.logistic import compute_logits, compute_probabilities, fit_platt
from asd_pd_assets.evaluation.metrics import Array
from asd_pd_assets.evaluation.performance import compute_metric_interval
from asd_pd_assets.evaluation.scores import (
    Frame,
    filter_by_keys,
    get_missing_probabilities_reason,
    select_split,
)
from asd_pd_assets.evaluation.smoothing import compute_ici
from asd_pd_assets.study.sections.evaluation import EvaluationSettings


def compute_recalibration(predictions: Frame, settings: EvaluationSettings) -> pl.DataFrame:
    """Return one row per model that has probabilities, and validation rows for each of its folds."""
    validation = predictions.lazy().filter(split="validation")
    if validation.head(1).collect().is_empty():
        return pl.DataFrame()
    statistic = combine_statistics(
        statistics.compute_calibration_error, compute_ici, statistics.compute_brier_score
    )
    records = []
    for _, rows in iter_groups(select_split(predictions, "test"), SCOPE_COLUMNS):
        rows = rows.with_columns(original_fold="fold", original_seed="seed")
        bootstrap = Bootstrap(pool_columns(rows, "fold", "seed"), settings)
        for keys, test_rows in iter_groups(bootstrap.rows, MODEL_COLUMNS):
            validation_rows = (
                filter_by_keys(validation, keys).select("fold", "seed", "label", "score").collect()
            )
            if (
                validation_rows.is_empty()
                or get_missing_probabilities_reason(test_rows)
                or get_missing_probabilities_reason(validation_rows)
            ):
                continue
            scores, coefficients = _recalibrate_scores(test_rows, validation_rows)
            if np.isnan(coefficients).any():
                continue
            before = bootstrap.estimate_statistic(test_rows, statistic)
            after = bootstrap.estimate_statistic(test_rows.with_columns(score=scores), statistic)
            record = keys | dict(zip(("intercept", "slope"), coefficients, strict=True))
            for name in ("ece", "ici", "brier"):
                low, high = compute_metric_interval(after, name, settings.confidence)
                record |= {f"{name}_before": before[name].value, f"{name}_after": after[name].value}
                record |= {f"{name}_after_low": low, f"{name}_after_high": high}
            records.append(record)
    return pl.DataFrame(records, infer_schema_length=None)


def _recalibrate_scores(test_rows: pl.DataFrame, validation_rows: pl.DataFrame) -> tuple[Array, Array]:
    """Return the recalibrated scores of `test_rows`, and the mean intercept and slope over folds and seeds.

    Each fold uses its own validation rows, because another fold's may include its test subjects.
    A holdout, whose fold is null, uses all the out-of-fold rows.
    """
    test_keys = test_rows.select(pl.col("original_fold", "original_seed").fill_null(-1)).to_numpy()
    validation_folds, validation_seeds = (
        validation_rows[key].fill_null(-1).to_numpy() for key in ("fold", "seed")
    )
    labels, scores = validation_rows["label"].to_numpy(), validation_rows["score"].to_numpy()
    logits, coefficients = compute_logits(test_rows["score"].to_numpy()), []
    for fold, seed in np.unique(test_keys, axis=0):
        validation_mask = (validation_seeds == seed) & ((validation_folds == fold) | (fold == -1))
        intercept, slope = fit_platt(labels[validation_mask], scores[validation_mask])
        test_mask = (test_keys[:, 0] == fold) & (test_keys[:, 1] == seed)
        logits[test_mask] = intercept + slope * logits[test_mask]
        coefficients.append((intercept, slope))
    # An uninformative model's scores become 0.5, where a rounding error would decide their class in the ECE.
    return compute_probabilities(logits).round(12), np.mean(coefficients, 0)
