"""The estimated CPU time of a screening model's work on one cohort, for planning a run."""

from math import sqrt

from asd_pd_assets.compute.cost import TYPICAL_RECORD_COUNT, Cost
from asd_pd_assets.screening.training.config import TrainingConfig

REFIT_COUNT = 3  # Two variants are refitted, on more rows than in cross-validation.
_NON_BINARY_WEIGHT = 3  # A feature with more than two values takes about as long as three binary ones.
_REFERENCE_FEATURE_COUNT = 10
# Reading, hashing and writing a partition, and the same per record and feature.
_PARTITION_SECONDS, _CELL_SECONDS = 0.08, 1e-7
_ANALYSIS_ROW_COUNT = 5000  # The rows that importance or robustness scores for ten binary features.


def estimate_fit_cost(config: TrainingConfig, fit_count: float) -> Cost:
    """Return the cost of a partition that fits and validates `fit_count` models."""
    spec, factor = config.spec, _compute_feature_factor(config)
    seconds_per_record = (spec.fit_seconds - spec.fixed_seconds) / TYPICAL_RECORD_COUNT
    fit_cost = Cost(spec.fixed_seconds * sqrt(factor), seconds_per_record * factor)
    return fit_cost * fit_count + Cost(_PARTITION_SECONDS, _CELL_SECONDS * len(config.features))


def estimate_importance_cost(config: TrainingConfig, fold_count: int) -> Cost:
    return _estimate_scoring_cost(config, fold_count, _ANALYSIS_ROW_COUNT * _compute_relative_width(config))


def estimate_robustness_cost(config: TrainingConfig, fold_count: int) -> Cost:
    return _estimate_scoring_cost(config, fold_count, _ANALYSIS_ROW_COUNT)


def _estimate_scoring_cost(config: TrainingConfig, fold_count: int, row_count: float) -> Cost:
    """Return the cost of scoring `row_count` rows with each variant, whose `fold_count` models share them."""
    spec, factor = config.spec, _compute_feature_factor(config)
    row_count = min(row_count, spec.scoring_budget)
    scoring_seconds = (fold_count * spec.load_seconds + row_count * spec.row_seconds) * factor
    variant_cost = estimate_fit_cost(config, 0) * fold_count + Cost(scoring_seconds)
    return variant_cost * (2 if spec.grid else 1)


def _compute_relative_width(config: TrainingConfig) -> float:
    weights = [1 if kind == "binary" else _NON_BINARY_WEIGHT for kind in config.features.values()]
    return sum(weights) / _REFERENCE_FEATURE_COUNT


def _compute_feature_factor(config: TrainingConfig) -> float:
    return float(_compute_relative_width(config) ** config.spec.feature_exponent)
