"""The bootstrap over subjects, implemented as weights.

Each draw gives every subject one random weight (Rubin's Bayesian bootstrap), shared by all their rows, seeds
and models. Every statistic is a function of weighted sums, so all draws take one matrix product.

Each draw has four pseudo-observations, with a mean weight of half a subject each: a positive and a negative
at the model's minimum score, and another pair at its maximum. For a proportion this gives Jeffreys' interval.
Without them, a perfect result on twenty subjects would have an interval of zero width.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from asd_pd_assets.evaluation.metrics import Array
from asd_pd_assets.evaluation.nested import get_variance_factor
from asd_pd_assets.evaluation.weights import compute_person_weights, is_speech
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

SCOPE_COLUMNS = ("benchmark", "cohort", "task", "setting", "protocol")
MODEL_COLUMNS = (*SCOPE_COLUMNS, "model", "variant")
# A unit is a subject or, in a larger sample, a random block of subjects. Blocks are independent too.
MAX_UNITS = 1000
PSEUDO_LABELS, PSEUDO_PREDICTED = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
PSEUDO_COUNT = len(PSEUDO_LABELS)


@dataclass(frozen=True)
class WeightedSample:
    """The test rows of one fold and seed of a model, with their bootstrap weights.

    `unit`, `label`, `predicted`, `score` and `row_weight` end with the pseudo-observations.
    """

    observed: Mapping[str, Array]  # The columns, without pseudo-observations.
    unit: Array  # Each row's index in `weights`.
    weights: Array  # Shape (units, draws). Draw 0 is the observed sample.

    @property
    def draw_count(self) -> int:
        return int(self.weights.shape[1])

    @cached_property
    def label(self) -> Array:
        return np.concatenate([self.observed["label"], PSEUDO_LABELS])

    @cached_property
    def predicted(self) -> Array:
        return np.concatenate([self.observed["predicted"], PSEUDO_PREDICTED])

    @cached_property
    def score(self) -> Array:
        score = self.observed["score"]
        return np.concatenate([score, np.array([score.min(), score.max()])[PSEUDO_PREDICTED]])

    @cached_property
    def row_weight(self) -> Array:
        return np.concatenate([self.observed["weight"], np.ones(PSEUDO_COUNT)])

    @cached_property
    def total_weight(self) -> Array:
        """The weighted count of rows in each draw."""
        return self.compute_sum(np.ones(len(self.unit)))

    def _apply_row_weights(self, values: Array | None) -> Array:
        return self.row_weight if values is None else values * self.row_weight

    def sum_by_category(self, category: Array, category_count: int, values: Array | None = None) -> Array:
        """Return the weighted sum of `values`, or count of rows, with shape (categories, draws)."""
        unit_count = len(self.weights)
        sums = np.bincount(
            category * unit_count + self.unit, self._apply_row_weights(values), category_count * unit_count
        )
        return sums.reshape(category_count, unit_count) @ self.weights

    def count_below_thresholds(self, thresholds: Array) -> Array:
        """Return the weighted count of scores below each of the sorted `thresholds`, and below infinity.

        The shape is (2 classes, len(thresholds) + 1, draws).
        """
        bin_count, unit_count = len(thresholds) + 1, len(self.weights)
        category = self.label * bin_count + thresholds.searchsorted(self.score, "right")
        sums = np.bincount(category * unit_count + self.unit, self.row_weight, 2 * bin_count * unit_count)
        return sums.reshape(2, bin_count, unit_count).cumsum(1, float) @ self.weights

    def compute_sum(self, values: Array) -> Array:
        """Return the weighted sum of `values` in each draw."""
        return np.bincount(self.unit, self._apply_row_weights(values), len(self.weights)) @ self.weights

    def compute_mean(self, values: Array) -> Array:
        return self.compute_sum(values) / self.total_weight


# Returns each of its metrics' values in every draw.
Statistic = Callable[[WeightedSample], Mapping[str, Array]]


def combine_statistics(*statistics: Statistic) -> Statistic:
    """Return a statistic that computes the metrics of all `statistics`."""
    return lambda sample: {
        name: draws for statistic in statistics for name, draws in statistic(sample).items()
    }


@dataclass(frozen=True)
class Estimate:
    """A metric's mean over folds and then over seeds. `draws[0]` is its value in the observed sample."""

    draws: Array
    run_std: float = np.nan
    fold_std: float = np.nan

    @property
    def value(self) -> float:
        return float(self.draws[0])

    def scale_deviations(self, factor: float) -> Estimate:
        """Return this estimate with `factor` times the standard error."""
        return replace(self, draws=self.value + factor * (self.draws - self.value))

    def compute_interval(self, confidence: float) -> tuple[float, float]:
        """Return the percentile interval, extended by the pseudo-observations' bias on the opposite side."""
        sorted_draws = np.sort(self.draws[1:])
        tail_count = int((1 - confidence) / 2 * (len(sorted_draws) + 1) - 0.5)
        bias = sorted_draws.mean() - self.value
        low = np.maximum(sorted_draws[tail_count] - max(bias, 0), sorted_draws[0])
        high = np.minimum(sorted_draws[-1 - tail_count] - min(bias, 0), sorted_draws[-1])
        return float(np.minimum(low, self.value)), float(np.maximum(high, self.value))


def iter_groups(rows: pl.DataFrame, keys: tuple[str, ...]) -> Iterator[tuple[dict[str, Any], pl.DataFrame]]:
    """Yield each distinct value of the columns `keys` with its rows, in a deterministic order.

    Only one group is copied at a time, and a sole group is not copied.
    """
    groups = rows.select(keys).with_row_index("indices").group_by(keys).agg("indices")
    indices = dict(zip(groups.select(keys).rows(), groups["indices"], strict=True))
    for values in sorted(indices, key=str):
        yield dict(zip(keys, values, strict=True)), rows if len(indices) == 1 else rows[indices[values]]


def pool_columns(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Set `columns` to null, so that all their values, such as all folds, form one group."""
    return rows.with_columns(pl.lit(None, pl.Int64).alias(name) for name in columns)


class Bootstrap:
    """Bootstrap weights for the subjects in `rows`.

    `self.rows` adds the columns `person` (the subject's index) and `unit`. Pass any subset of it to
    `estimate_statistic`.
    """

    def __init__(self, rows: pl.DataFrame, settings: EvaluationSettings) -> None:
        self._settings, self._is_speech = settings, is_speech(rows)
        person = rows["subject"].rank("dense").to_numpy().astype(np.intp) - 1
        subject_count = int(person.max()) + 1
        rng = np.random.default_rng(settings.seed)
        self.rows = rows.with_columns(person=person, unit=rng.permutation(subject_count)[person] % MAX_UNITS)
        self.gamma_shape = shape = _compute_gamma_shape(self.rows) / get_variance_factor(rows)
        self._weights = rng.gamma(
            shape, 1 / shape, (min(subject_count, MAX_UNITS), 1 + settings.bootstrap_samples)
        )
        self._weights[:, 0] = 1
        self._salt = ""
        # Seeds and models are tested on the same subjects, so their samples share one weight matrix.
        self._weight_cache: dict[tuple[object, ...], Array] = {}

    def estimate_statistic(
        self, rows: pl.DataFrame, statistic: Statistic, salt: str = ""
    ) -> dict[str, Estimate]:
        """Compute `statistic` on each fold and seed of one model's `rows`, and average the defined values.

        To compare models, pass a distinct `salt` for each. Their pseudo-observations then have independent
        weights, which represent disagreements between the models that the sample was too small to contain.
        """
        run_means, fold_stds = [], []
        for samples in self._split_runs(rows, salt):
            results = [statistic(sample) for sample in samples]
            mean, std = _compute_mean_and_std(np.array([list(result.values()) for result in results]))
            run_means.append(mean)
            fold_stds.append(std)
        mean, run_std = _compute_mean_and_std(np.array(run_means))
        fold_std = _compute_mean_and_std(np.array(fold_stds)[:, :, None])[0][:, 0]
        return {name: Estimate(mean[i], run_std[i], fold_std[i]) for i, name in enumerate(results[0])}

    def _split_runs(self, rows: pl.DataFrame, salt: str) -> list[list[WeightedSample]]:
        """Return one list per seed, with one sample per fold."""
        seed_indices, fold_indices = (
            np.unique(rows[key].fill_null(0).to_numpy(), return_inverse=True)[1] for key in ("seed", "fold")
        )
        fold_count = int(fold_indices.max()) + 1
        if salt != self._salt:
            self._salt, self._weight_cache = salt, {}
        columns = {name: rows[name].to_numpy() for name, dtype in rows.schema.items() if dtype.is_numeric()}
        runs: dict[int, list[WeightedSample]] = {}
        sample_indices = seed_indices * fold_count + fold_indices
        for sample_index in np.unique(sample_indices):
            selected = np.flatnonzero(sample_indices == sample_index)
            observed = {name: column[selected] for name, column in columns.items()}
            observed["weight"] = (
                np.ones(len(selected)) if self._is_speech else compute_person_weights(observed["person"])
            )
            seed_index, fold_index = divmod(sample_index, fold_count)
            runs.setdefault(seed_index, []).append(self._build_sample(observed, fold_index, fold_count))
        return list(runs.values())

    def _build_sample(self, observed: dict[str, Array], fold_index: int, fold_count: int) -> WeightedSample:
        is_present = np.bincount(observed["unit"], minlength=len(self._weights)) > 0
        unit = (is_present.cumsum() - 1)[observed["unit"]]
        rows_per_subject = len(unit) / np.count_nonzero(np.bincount(observed["person"]))
        key = (fold_index, fold_count, rows_per_subject, is_present.tobytes())
        if key not in self._weight_cache:
            salt = zlib.crc32(self._salt.encode())
            rng = np.random.default_rng([self._settings.seed, 1 + fold_index, salt])
            # The pseudo-observations' total weight does not grow with `fold_count`.
            pseudo_weights = rng.gamma(
                0.5 / fold_count, rows_per_subject, (PSEUDO_COUNT, self._weights.shape[1])
            )
            pseudo_weights[:, 0] = 0
            self._weight_cache[key] = np.concatenate([self._weights[is_present], pseudo_weights])
        weights = self._weight_cache[key]
        pseudo_units = np.arange(len(weights) - PSEUDO_COUNT, len(weights))
        return WeightedSample(observed, np.concatenate([unit, pseudo_units]), weights)


def _compute_gamma_shape(rows: pl.DataFrame) -> float:
    """Return the shape parameter of the weights' gamma distribution: 1, or less for small folds.

    With n subjects per class and fold, a shape of 1 gives only (n - 1) / (n + 1) of the true variance,
    for any number of folds. A shape of 1 - 2 / n removes that bias.
    """
    if rows["fold"].n_unique() == 1:
        return 1.0
    sizes = rows.group_by("setting", "fold", "label").agg(pl.col("unit").n_unique())["unit"].to_numpy()
    return max(1 - 2 / float(sizes.mean()), 0.25)


def _compute_mean_and_std(values: Array) -> tuple[Array, Array]:
    """Return each draw's mean, and draw 0's standard deviation, over the groups where a metric is defined.

    `values` has shape (groups, metrics, draws), and is modified in place.
    """
    is_defined = np.isfinite(values[:, :, 0])
    values[~is_defined] = 0
    group_count = np.where(is_defined.any(0), is_defined.sum(0), np.nan)
    mean = values.sum(0) / group_count[:, None]
    return mean, np.sqrt(((values[:, :, 0] - mean[:, 0]) ** 2 * is_defined).sum(0) / group_count)
