"""The predictions of each cohort's final models on the test rows of every cohort."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from asd_pd_assets.compute.task import Task, TaskRunner
from asd_pd_assets.evaluation.scores import Frame
from asd_pd_assets.screening.training import scoring
from asd_pd_assets.screening.training.config import (
    TrainingConfig,
    has_holdout,
    select_split,
    select_training_rows,
)
from asd_pd_assets.screening.training.evaluated import RECORD_COLUMNS, StoredModel

log = logging.getLogger(__name__)

_MODEL_KEYS = ("cohort", "model", "variant")


def predict_transfer(
    configs: Mapping[str, TrainingConfig],
    models: Sequence[StoredModel],
    records: pl.DataFrame,
    folds: pl.DataFrame,
    predictions: Frame,
    run_tasks: TaskRunner,
) -> pl.DataFrame:
    """Return the predictions of each of `models` on the test rows of every cohort.

    Under nested cross-validation a final model has seen its own cohort, so `predictions` supplies those rows.
    """
    train = select_training_rows(records, folds)
    test = select_split(records, folds, "test").sort("cohort", "position")
    arguments = {
        "holdout": configs[models[0].name].build_dataset(test),
        "cohorts": test["cohort"].rank("dense").to_numpy().astype(np.int64),
    }
    versioned_specs = {name: configs[name].get_versioned_spec() for name in {model.name for model in models}}
    results = run_tasks(
        [
            Task(
                scoring.score_cohorts,
                {**arguments, "versioned_spec": versioned_specs[model.name], "archive": model.archive},
                configs[model.name].spec.fit_seconds,
                uses_gpu=configs[model.name].spec.scores_on_gpu,
            )
            for model in models
        ]
    )
    native_rows = {}
    if not has_holdout(folds):
        native_rows = (
            predictions.lazy().filter(split="test").collect().partition_by(_MODEL_KEYS, as_dict=True)
        )
    frames = []
    for model, result in zip(models, results, strict=True):
        scored = test.select("cohort", *RECORD_COLUMNS, "fold", tested_on="cohort", score=result["score"])
        failed_cohorts = scored.filter(pl.col("score").is_nan())["cohort"].unique(maintain_order=True)
        for cohort, error in zip(failed_cohorts, result["errors"], strict=True):
            message = "%s (%s, trained on %s) has no transfer predictions for %s: %s"
            log.warning(message, model.name, model.variant, model.cohort, cohort, error)
        # A subject who belongs to two cohorts may be among the training rows.
        unseen = scored.filter(pl.col("score").is_not_nan()).join(
            train.filter(cohort=model.cohort), on="subject", how="anti", maintain_order="left"
        )
        rows = unseen.with_columns(
            seed=pl.lit(configs[model.name].seed, pl.Int64),
            threshold=model.threshold,
            predicted=(pl.col("score") >= model.threshold).cast(pl.Int64),
        )
        if not has_holdout(folds):
            native = native_rows.get((model.cohort, model.name, model.variant))
            if native is not None:
                rows = pl.concat([rows, native.with_columns(tested_on="cohort").select(rows.columns)])
            rows = rows.with_columns(final_threshold=model.threshold)
        frames.append(
            rows.with_columns(
                model=pl.lit(model.name), variant=pl.lit(model.variant), trained_on=pl.lit(model.cohort)
            )
        )
    return pl.concat(frames)
