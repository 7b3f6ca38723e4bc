"""The `transfer` table: a model's loss of performance on a cohort or corpus that it was not trained on."""

import numpy as np
import polars as pl

from asd_pd_assets.evaluation import statistics
from asd_pd_assets.evaluation.bootstrap import Estimate, iter_groups
from asd_pd_assets.evaluation.differences import PairwiseDifferences
from asd_pd_assets.evaluation.estimation import ModelSample, iter_model_samples
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

_METRICS = ("f1", "auc", "recall", "specificity")


def compute_transfer(predictions: pl.DataFrame, settings: EvaluationSettings) -> pl.DataFrame:
    """Return one row per model, `trained_on`, `tested_on` and metric.

    `loss` is the value of the native model, which was trained on `tested_on`, minus the row's value.
    """
    records = []
    for target, rows in iter_groups(predictions, ("benchmark", "task", "setting", "protocol", "tested_on")):
        samples = list(iter_model_samples(rows, ("model", "variant", "trained_on"), settings))
        # Consecutive samples with one salt share their bootstrap weights, which are slow to draw.
        by_salt = sorted(samples, key=lambda sample: sample.keys["trained_on"])
        estimates = {tuple(sample.keys.values()): _estimate_metrics(sample) for sample in by_salt}
        for sample in samples:
            model, variant, source = sample.keys.values()
            native_key = (model, variant, target["tested_on"])
            native = {} if source == target["tested_on"] else estimates.get(native_key, {})
            columns = {"cohort": sample.rows["cohort"][0], "people": sample.rows["person"].n_unique()}
            for metric in _METRICS:
                values = _summarize_loss(
                    estimates[model, variant, source][metric], native.get(metric), settings
                )
                records.append(target | sample.keys | columns | {"metric": metric} | values)
    return pl.DataFrame(records, infer_schema_length=None)


def _estimate_metrics(sample: ModelSample) -> dict[str, Estimate]:
    salt = sample.keys["trained_on"]
    rates = sample.estimate_rates(statistics.compute_label_metrics, salt)
    return rates | sample.estimate_fold_mean(statistics.compute_auc, salt)


def _summarize_loss(
    estimate: Estimate, native: Estimate | None, settings: EvaluationSettings
) -> dict[str, float]:
    low, high = estimate.compute_interval(settings.confidence)
    values = {"value": estimate.value, "ci_low": low, "ci_high": high}
    if native and np.isfinite(native.value + low):
        loss = PairwiseDifferences([native, estimate], settings.confidence).compare_pair(0, 1)
        values |= {"native": native.value, "loss": loss["difference"]}
        values |= {"loss_low": loss["ci_low"], "loss_high": loss["ci_high"]}
    return values
