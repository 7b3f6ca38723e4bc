"""The predictions of stored models on their cohort's holdout."""

import json
from collections.abc import Sequence

import polars as pl

from asd_pd_assets.compute.task import TaskRunner
from asd_pd_assets.evaluation.scores import Frame
from asd_pd_assets.screening.training.config import TrainingConfig, select_candidate_rows, select_split
from asd_pd_assets.screening.training.evaluated import EvaluatedModel, StoredModel, score_test_rows
from asd_pd_assets.screening.training.pipeline import read_decision_rule


def attach_holdout(
    models: Sequence[StoredModel], records: pl.DataFrame, folds: pl.DataFrame
) -> list[EvaluatedModel]:
    train, test = (select_split(records, folds, split) for split in ("train", "test"))
    return [EvaluatedModel(model.variant, model.archive, train, test) for model in models]


def predict_holdout(
    config: TrainingConfig,
    models: Sequence[StoredModel],
    records: pl.DataFrame,
    folds: pl.DataFrame,
    cv_predictions: Frame,
    dropout_passes: int,
    run_tasks: TaskRunner,
) -> pl.DataFrame:
    """Return, for each of `models`, its out-of-fold predictions and then its holdout predictions."""
    test = score_test_rows(config, attach_holdout(models, records, folds), dropout_passes, run_tasks)
    frames = []
    for model in models:
        validation = select_candidate_rows(config, json.loads(model.parameters), cv_predictions, folds)
        rule = read_decision_rule(model.archive)
        frames += [
            rule.classify_rows(rows).with_columns(split=pl.lit(split), variant=pl.lit(model.variant))
            for split, rows in (("validation", validation), ("test", test.filter(variant=model.variant)))
        ]
    return pl.concat(frames, how="diagonal").with_columns(seed=config.seed)
