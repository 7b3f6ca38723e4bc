"""The training configuration of one model, shared by fitting, scoring and analysis."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import polars as pl

from asd_pd_assets.evaluation.scores import Frame
from asd_pd_assets.screening.models.base import Parameters, ScreeningModelSpec, VersionedModelSpec
from asd_pd_assets.screening.training.encoding import Dataset
from asd_pd_assets.screening.training.model_selection import compute_model_version


def serialize_parameters(parameters: Parameters) -> str:
    """Return a key for comparing candidates. Unlike `==`, it distinguishes `1` from `1.0` and `true`."""
    return json.dumps(parameters, sort_keys=True)


@dataclass(frozen=True)
class TrainingConfig:
    """A model's spec with the study's features, seed and tuning criterion."""

    spec: ScreeningModelSpec
    features: Mapping[str, str]
    seed: int
    criterion: Literal["log_loss", "f1"] = "log_loss"

    @property
    def grid(self) -> list[Parameters]:
        """The grid's candidates in scikit-learn's order, because ties go to the first candidate."""
        names = sorted(self.spec.grid)
        combinations = product(*(self.spec.grid[name] for name in names)) if names else ()
        return [{**self.spec.defaults, **dict(zip(names, values, strict=True))} for values in combinations]

    @property
    def candidates(self) -> list[Parameters]:
        """The grid, then the defaults if the grid lacks them: they need out-of-fold scores too."""
        grid = self.grid
        has_default = serialize_parameters(self.spec.defaults) in map(serialize_parameters, grid)
        return grid if has_default else [*grid, self.spec.defaults]

    def get_versioned_spec(self) -> VersionedModelSpec:
        return VersionedModelSpec(replace(self.spec, grid={}), self.seed, compute_model_version(self.spec))

    def build_dataset(self, records: pl.DataFrame) -> Dataset:
        return Dataset.from_records(records, self.features)

    def estimate_seconds(self, records: pl.DataFrame) -> float:
        """Return the approximate time of one fit on `records`, which determines the order of tasks."""
        return self.spec.fit_seconds * records.height / 1000


def select_split(records: pl.DataFrame, folds: pl.DataFrame, split: str) -> pl.DataFrame:
    """Return the records of `split` (`train` or `test`) with their fold, ordered by position."""
    assignments = folds.filter(pl.col("split") == split).select("item", "fold", "position")
    return records.join(assignments, on="item").sort("position")


def has_holdout(folds: pl.DataFrame) -> bool:
    """Return False for the `folds` of nested cross-validation, in which every row is a test row."""
    return bool((folds["split"] == "train").any())


def select_training_rows(records: pl.DataFrame, folds: pl.DataFrame) -> pl.DataFrame:
    """Return the records that the final model is fitted on: all but those of a holdout."""
    return select_split(records, folds, "train" if has_holdout(folds) else "test")


def select_candidate_rows(
    config: TrainingConfig, parameters: Parameters, cv_predictions: Frame, folds: pl.DataFrame
) -> pl.DataFrame:
    """Return the `subject`, `item`, `label`, `fold` and `score` of the candidate with `parameters`."""
    candidate = list(map(serialize_parameters, config.candidates)).index(serialize_parameters(parameters))
    scores = cv_predictions.lazy().filter(candidate=candidate).select("item", "label", "fold", "score")
    return folds["subject", "item"].join(scores.collect(), "item", maintain_order="left_right")
