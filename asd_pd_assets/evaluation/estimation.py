"""How a model's folds and seeds are combined into one estimate, for every table that reports a metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from asd_pd_assets.evaluation.bootstrap import Bootstrap, Estimate, Statistic, iter_groups, pool_columns
from asd_pd_assets.evaluation.nested import get_variance_factor, is_nested
from asd_pd_assets.study.sections.evaluation import EvaluationSettings


@dataclass(frozen=True)
class ModelSample:
    """One model's test rows. `statistic` and `salt` are as in `Bootstrap.estimate_statistic`."""

    keys: dict[str, Any]
    rows: pl.DataFrame
    _fold_bootstrap: Bootstrap
    _pooled_bootstrap: Bootstrap

    def estimate_fold_mean(self, statistic: Statistic, salt: str = "") -> dict[str, Estimate]:
        """Average over folds. The ROC curve needs this, because each fold's model has its own scale."""
        return self._fold_bootstrap.estimate_statistic(self.rows, statistic, salt)

    def compute_small_fold_scale(self) -> float:
        """Return the factor by which the standard error of a nested fold mean is too small, at least 1.

        With n subjects of the smaller class per fold and a gamma shape of s, the weights give
        (n - 1) / (n s + 1) times the variance of independent subjects. At n = 3 no shape doubles it.
        """
        if not is_nested(self.rows):
            return 1.0
        subject_count = self.rows.group_by("label").agg(pl.n_unique("person"))["person"].to_numpy().min()
        size = max(subject_count / self.rows["fold"].n_unique(), 2)
        achieved_factor = (size - 1) / (size * self._fold_bootstrap.gamma_shape + 1)
        return float(max(get_variance_factor(self.rows) / achieved_factor, 1) ** 0.5)

    def estimate_pooled(self, statistic: Statistic, salt: str = "") -> dict[str, Estimate]:
        """Pool all folds and seeds, because a fold of twelve subjects is too small for calibration."""
        return self._pooled_bootstrap.estimate_statistic(
            pool_columns(self.rows, "fold", "seed"), statistic, salt
        )

    def estimate_rates(self, statistic: Statistic, salt: str = "") -> dict[str, Estimate]:
        """Pool nested folds, which may hold two positives each. The speech protocol averages its folds."""
        return (self.estimate_pooled if is_nested(self.rows) else self.estimate_fold_mean)(statistic, salt)


def iter_model_samples(
    rows: pl.DataFrame, keys: tuple[str, ...], settings: EvaluationSettings
) -> Iterator[ModelSample]:
    """Yield a sample for each value of `keys` in the test `rows` of one scope. All share their weights."""
    fold_bootstrap = pooled_bootstrap = Bootstrap(rows, settings)
    if rows["fold"].n_unique() > 1:
        # Both assign the same units, which depend only on the subjects and the seed.
        pooled_bootstrap = Bootstrap(pool_columns(rows, "fold", "seed"), settings)
    for values, model_rows in iter_groups(fold_bootstrap.rows, keys):
        yield ModelSample(values, model_rows, fold_bootstrap, pooled_bootstrap)
