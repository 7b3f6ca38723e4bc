"""The `comparisons` table: paired differences between models that were tested on the same subjects."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from asd_pd_assets.evaluation import statistics
from asd_pd_assets.evaluation.bootstrap import SCOPE_COLUMNS, Estimate, iter_groups
from asd_pd_assets.evaluation.differences import PairwiseDifferences
from asd_pd_assets.evaluation.estimation import ModelSample, iter_model_samples
from asd_pd_assets.evaluation.nested import is_nested
from asd_pd_assets.evaluation.scores import (
    get_missing_probabilities_reason,
    get_missing_scores_reason,
    select_split,
)
from asd_pd_assets.lake.tables.evaluation import COMPARISONS
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

_KEYS = ("model", "variant")
# A model's values of _KEYS, with some of its estimates by metric.
ModelEstimates = tuple[dict[str, Any], dict[str, Estimate]]


def compute_comparisons(
    predictions: pl.DataFrame, models: pl.DataFrame, settings: EvaluationSettings
) -> pl.DataFrame:
    """Compare each model with the best model and each control, by F1, AUC and log loss."""
    controls = set(models.filter("control")["model"])
    records = []
    for scope, rows in iter_groups(select_split(predictions, "test"), SCOPE_COLUMNS):
        # A model with a missing fold was tested on different subjects.
        rows = rows.filter(pl.col("fold").n_unique().over(_KEYS) == pl.col("fold").n_unique())
        if rows.select(_KEYS).n_unique() > 1:
            estimates = list(_iter_estimates(list(iter_model_samples(rows, _KEYS, settings))))
            for metric in ("f1", "auc", "log_loss"):
                records += [
                    scope | record for record in _compare_models(estimates, metric, controls, settings)
                ]
    return COMPARISONS.conform_frame(pl.DataFrame(records, infer_schema_length=None), {}).drop("simulated")


def _iter_estimates(samples: Sequence[ModelSample]) -> Iterator[ModelEstimates]:
    for sample in samples:
        statistic = (
            statistics.compute_f1_with_threshold_noise
            if is_nested(sample.rows)
            else statistics.compute_label_metrics
        )
        yield sample.keys, sample.estimate_rates(statistic, str(sample.keys))
        if not get_missing_scores_reason(sample.rows):
            auc = sample.estimate_fold_mean(statistics.compute_auc, str(sample.keys))["auc"]
            yield sample.keys, {"auc": auc.scale_deviations(sample.compute_small_fold_scale())}
    # Log loss has no salt. A confident error costs so much that independent pseudo-observations would
    # outweigh the observed differences between similar models.
    for sample in samples:
        if not get_missing_probabilities_reason(sample.rows):
            yield sample.keys, sample.estimate_pooled(statistics.compute_log_loss)


def _compare_models(
    model_estimates: Sequence[ModelEstimates], metric: str, controls: set[str], settings: EvaluationSettings
) -> Iterator[dict[str, Any]]:
    comparable = [
        (keys, estimates[metric])
        for keys, estimates in model_estimates
        if metric in estimates and np.isfinite(estimates[metric].value)
    ]
    if len(comparable) < 2:
        return
    model_keys, estimates = zip(*comparable, strict=True)
    differences = PairwiseDifferences(estimates, settings.confidence, is_loss=metric == "log_loss")
    control_indices = [index for index, keys in enumerate(model_keys) if keys["model"] in controls]
    control_null = differences.compute_control_null(control_indices) if control_indices else None
    for index, keys in enumerate(model_keys):
        results = list(_compare_with_best(differences, index))
        if index not in control_indices:
            results += [
                ("control", other, differences.compare_pair(index, other, control_null))
                for other in control_indices
            ]
        for against, other, result in results:
            other_keys = {f"other_{name}": value for name, value in model_keys[other].items()}
            yield keys | {"metric": metric, "against": against} | other_keys | result


def _compare_with_best(
    differences: PairwiseDifferences, index: int
) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yield the comparison with the best model and, if only another is shown to be better, with that one."""
    best_index, comparator_index = differences.find_best_index(), differences.find_strongest_comparator(index)
    if index != best_index:
        null = differences.compute_hsu_null(index)
        best, comparator = (
            differences.compare_pair(index, other, null) for other in (best_index, comparator_index)
        )
        yield "best", best_index, best
        if (best["outcome"], comparator["outcome"]) == ("tied", "worse"):
            yield "comparator", comparator_index, comparator
