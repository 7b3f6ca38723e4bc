"""Scoring models on test rows that they were not fitted on: a holdout, or an outer fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from asd_pd_assets.compute.task import Task, TaskRunner
from asd_pd_assets.screening.training import scoring
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.pipeline import read_decision_rule

RECORD_COLUMNS = ("subject", "item", "label")


@dataclass(frozen=True)
class StoredModel:
    """A row of the `models` table, with the content of its file."""

    cohort: str
    name: str
    variant: str
    parameters: str  # As JSON.
    archive: bytes

    @property
    def threshold(self) -> float:
        return read_decision_rule(self.archive).threshold


@dataclass(frozen=True)
class EvaluatedModel:
    """A serialized model, with the records that it was fitted on and those that it is tested on."""

    variant: str
    archive: bytes
    train: pl.DataFrame
    test: pl.DataFrame

    def build_arguments(self, config: TrainingConfig) -> dict[str, object]:
        """Return the arguments of a task that analyses this model."""
        training, holdout = config.build_dataset(self.train), config.build_dataset(self.test)
        return {"archive": self.archive, "training": training, "holdout": holdout}


def score_test_rows(
    config: TrainingConfig, models: Sequence[EvaluatedModel], dropout_passes: int, run_tasks: TaskRunner
) -> pl.DataFrame:
    """Return the uncalibrated `score` and the `score_std` of each of `models` on its test rows."""
    arguments = {"versioned_spec": config.get_versioned_spec(), "dropout_passes": dropout_passes}
    results = run_tasks(
        [
            Task(
                scoring.score_holdout,
                {**arguments, "archive": model.archive, "holdout": config.build_dataset(model.test)},
                config.estimate_seconds(model.test),
                uses_gpu=config.spec.scores_on_gpu,
            )
            for model in models
        ]
    )
    return pl.concat(
        model.test.select(
            *RECORD_COLUMNS,
            "fold",
            variant=pl.lit(model.variant),
            score=result["score"],
            score_std=result["score_std"],
        )
        for model, result in zip(models, results, strict=True)
    )
