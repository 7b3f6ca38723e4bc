"""Pointwise intervals for a model's ROC curve, from the bootstrap over subjects."""

import numpy as np
import polars as pl

from asd_pd_assets.evaluation.bootstrap import Bootstrap, WeightedSample
from asd_pd_assets.evaluation.metrics import Array
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

# A subset of the rates in `roc_curves`, denser where a curve is steep.
BAND_RATES = np.array([*range(6), 7, 10, 13, 16, *range(20, 50, 5), *range(50, 101, 10)]) / 100
_MAX_THRESHOLDS_PER_CLASS = 100


def compute_roc_band(rows: pl.DataFrame, settings: EvaluationSettings) -> pl.DataFrame:
    """Return sensitivity and its interval at each of BAND_RATES, averaged over folds and seeds.

    Args:
        rows: One model's test rows of `predictions`, with scores.
        settings: The bootstrap's size, seed and confidence level.
    """
    bootstrap = Bootstrap(rows, settings)
    estimates = bootstrap.estimate_statistic(bootstrap.rows, _compute_sensitivities).values()
    low, high = np.array([estimate.compute_interval(settings.confidence) for estimate in estimates]).T
    # A fold with n negatives cannot measure a rate under 1 / n, and overstates the sensitivity there.
    # The lower bound then follows the chord from the origin, below which no concave curve lies.
    negative_counts = rows.filter(label=0).group_by("fold").agg(pl.n_unique("subject"))["subject"]
    min_rate = (1 / negative_counts.sort().to_numpy()).mean()
    chord = np.interp(min_rate, BAND_RATES, low) * BAND_RATES / min_rate
    return pl.DataFrame(
        {
            "false_positive_rate": BAND_RATES,
            "sensitivity": [estimate.value for estimate in estimates],
            "ci_low": np.where(min_rate > BAND_RATES, np.minimum(low, chord), low),
            "ci_high": high,
        }
    )


def _select_thresholds(sample: WeightedSample) -> Array:
    """Return the distinct scores; of a large class, evenly spaced quantiles."""
    quantiles = np.linspace(0, 1, _MAX_THRESHOLDS_PER_CLASS)
    by_class = [
        np.quantile(sample.score[sample.label == label], quantiles, method="nearest") for label in (0, 1)
    ]
    return np.union1d(*by_class)


def _compute_sensitivities(sample: WeightedSample) -> dict[str, Array]:
    """Interpolate each draw's ROC curve at BAND_RATES. A fold with one class gives NaN."""
    counts_below = sample.count_below_thresholds(_select_thresholds(sample))[:, ::-1]
    with np.errstate(invalid="ignore"):
        # Shape (points, draws). Each curve ascends from (0, 0) to (1, 1).
        false_positive_rates, sensitivities = (1 - counts_below / counts_below[:, :1]).round(12)
    draws, results = np.arange(sample.draw_count), {}
    for rate in BAND_RATES[:-1]:
        upper = np.count_nonzero(false_positive_rates <= rate, axis=0)
        x0, x1, y0, y1 = (
            values[index, draws]
            for values in (false_positive_rates, sensitivities)
            for index in (upper - 1, upper)
        )
        results[str(rate)] = y0 + (y1 - y0) * (rate - x0) / (x1 - x0)
    return results | {str(BAND_RATES[-1]): sensitivities[-1] * false_positive_rates[-1]}
