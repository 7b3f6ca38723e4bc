"""How well a covariate, such as age or site, predicts the label."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.evaluation.metrics import compute_roc_auc

MIN_FLAGGED_AUC = 0.6
SIGNIFICANCE_LEVEL = 0.01
# Smaller categories are pooled, because their proportions of positives would overfit the labels.
_MIN_CATEGORY_SIZE = 10


@dataclass(frozen=True)
class Confounding:
    auc: float  # Of the covariate alone, in the direction that gives 0.5 or more.
    p_value: float
    subject_count: int
    difference: float | None  # For a numeric covariate: the positives' mean minus the negatives' mean.

    @property
    def flagged(self) -> bool:
        return self.auc >= MIN_FLAGGED_AUC and self.p_value < SIGNIFICANCE_LEVEL


def measure_confounding(labels: ArrayLike, covariate: pl.Series) -> Confounding | None:
    """Measure the association of `covariate` with `labels`, given one row per subject.

    A numeric covariate is tested by Mann-Whitney. A categorical one is scored by each category's proportion
    of positives and tested by chi-squared. Rows where `covariate` is null or NaN are excluded.
    Return None if `covariate` is constant, or a class has fewer than MIN_CELL_COUNT rows.
    """
    if covariate.dtype.is_float():
        covariate = covariate.fill_nan(None)
    frame = pl.DataFrame({"label": np.asarray(labels, np.int64), "value": covariate}).drop_nulls()
    positive_count = int(frame["label"].sum())
    if min(positive_count, frame.height - positive_count) < MIN_CELL_COUNT or frame["value"].n_unique() < 2:
        return None
    measure = _measure_numeric if covariate.dtype.is_numeric() else _measure_categorical
    auc, p_value, difference = measure(frame)
    return Confounding(max(auc, 1 - auc), p_value, frame.height, difference)


def _measure_numeric(frame: pl.DataFrame) -> tuple[float, float, float | None]:
    from scipy.stats import mannwhitneyu

    labels, values = frame["label"].to_numpy(), frame["value"].cast(pl.Float64).to_numpy()
    positives, negatives = values[labels == 1], values[labels == 0]
    u_statistic, p_value = mannwhitneyu(positives, negatives, method="asymptotic")
    auc = u_statistic / (positives.size * negatives.size)
    return float(auc), float(p_value), float(positives.mean() - negatives.mean())


def _measure_categorical(frame: pl.DataFrame) -> tuple[float, float, float | None]:
    from scipy.stats import chi2_contingency

    label, value = pl.col("label"), pl.col("value")
    pooled = frame.with_columns(pl.when(pl.len().over(value) >= _MIN_CATEGORY_SIZE).then(value))
    scores = pooled.select(label.mean().over(value)).to_series().to_numpy()
    counts = pooled.group_by(value, maintain_order=True).agg(positive=label.sum(), negative=(1 - label).sum())
    p_value = chi2_contingency(counts.drop("value").to_numpy(), correction=False).pvalue
    return compute_roc_auc(pooled["label"].to_numpy(), scores), float(p_value), None
