"""The final models of a cohort: the ones that are stored, and that score new records."""

import json
from collections.abc import Iterator, Mapping

import polars as pl

from asd_pd_assets.compute.task import TaskRunner
from asd_pd_assets.evaluation.scores import Frame
from asd_pd_assets.screening.models.base import Parameters
from asd_pd_assets.screening.training import tuning
from asd_pd_assets.screening.training.config import (
    TrainingConfig,
    has_holdout,
    select_candidate_rows,
    select_training_rows,
    serialize_parameters,
)
from asd_pd_assets.screening.training.evaluated import StoredModel, score_test_rows
from asd_pd_assets.screening.training.nested import select_outer_models
from asd_pd_assets.screening.training.pipeline import attach_decision_rule
from asd_pd_assets.screening.training.refitting import RefitGroup, refit_groups, select_archives
from asd_pd_assets.screening.training.thresholds import DecisionConfig, fit_decision_rule


def fit_final_models(
    config: TrainingConfig,
    decision: DecisionConfig,
    records: pl.DataFrame,
    folds: pl.DataFrame,
    cv_predictions: Frame,
    dropout_passes: int,
    run_tasks: TaskRunner,
) -> list[StoredModel]:
    """Return each variant, fitted on all rows but those of a holdout, with its decision rule.

    With a holdout, the rule comes from the variant's `cv_predictions`. Otherwise it is from outer fits with
    the final parameters. A fold's own choice may differ from those, and so may the scale of its scores.
    Where it does not, the tasks are those of that fold, which is why they need `dropout_passes`.
    """
    variants = tuning.select_variants(config, cv_predictions, folds)
    rows = select_training_rows(records, folds)
    outer_groups = () if has_holdout(folds) else _iter_outer_groups(config, variants, cv_predictions, folds)
    refits = refit_groups(config, rows, [(None, variants.values()), *outer_groups], run_tasks)
    archives = select_archives(refits, None, variants)
    if has_holdout(folds):
        scores = pl.concat(
            select_candidate_rows(config, parameters, cv_predictions, folds).with_columns(
                variant=pl.lit(variant)
            )
            for variant, parameters in variants.items()
        )
    else:
        outer_models = [
            model
            for fold in folds["fold"].unique().sort()
            for model in select_outer_models(refits, rows, fold, variants)
        ]
        scores = score_test_rows(config, outer_models, dropout_passes, run_tasks)
    models = []
    for variant, parameters in variants.items():
        out_of_fold = scores.filter(variant=variant)
        archive = attach_decision_rule(archives[variant], fit_decision_rule(out_of_fold, decision))
        models.append(
            StoredModel(records["cohort"][0], config.spec.name, variant, json.dumps(parameters), archive)
        )
    return models


def _iter_outer_groups(
    config: TrainingConfig,
    variants: Mapping[str, Parameters],
    cv_predictions: Frame,
    folds: pl.DataFrame,
) -> Iterator[RefitGroup]:
    """Yield each outer fold's own choices, whose tasks are cached, and the other `variants` separately."""
    for fold in folds["fold"].unique().sort():
        choices = tuning.select_variants(config, cv_predictions.filter(fold=fold), folds).values()
        keys = set(map(serialize_parameters, choices))
        yield fold, choices
        yield (
            fold,
            [parameters for parameters in variants.values() if serialize_parameters(parameters) not in keys],
        )
