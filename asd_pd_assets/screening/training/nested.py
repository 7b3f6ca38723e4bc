"""Nested cross-validation: each outer fold's models, and the predictions of all folds together.

Nothing that scores an outer fold reads that fold's labels.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace

import polars as pl

from asd_pd_assets.compute.task import TaskRunner
from asd_pd_assets.evaluation.scores import Frame
from asd_pd_assets.screening.models.base import Parameters
from asd_pd_assets.screening.training import tuning
from asd_pd_assets.screening.training.config import TrainingConfig, select_candidate_rows, select_split
from asd_pd_assets.screening.training.decision import read_decision_rules
from asd_pd_assets.screening.training.evaluated import RECORD_COLUMNS, EvaluatedModel, score_test_rows
from asd_pd_assets.screening.training.pipeline import attach_decision_rule
from asd_pd_assets.screening.training.refitting import Archives, refit_groups, select_archives
from asd_pd_assets.screening.training.thresholds import DecisionConfig, fit_decision_rule


def evaluate_outer_fold(
    config: TrainingConfig,
    decision: DecisionConfig,
    records: pl.DataFrame,
    folds: pl.DataFrame,
    cv_predictions: Frame,
    dropout_passes: int,
    run_tasks: TaskRunner,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `fold_models` and `outer_predictions` for the one outer fold of `cv_predictions`."""
    fold, variants, choices = (
        cv_predictions.lazy().select(pl.first("fold")).collect().item(),
        tuning.select_variants(config, cv_predictions, folds),
        [],
    )
    for variant, parameters in variants.items():
        rule = fit_decision_rule(select_candidate_rows(config, parameters, cv_predictions, folds), decision)
        choices.append({"variant": variant, "parameters": json.dumps(parameters), **asdict(rule)})
    rows = select_split(records, folds, "test")
    archives = refit_groups(config, rows, [(fold, variants.values())], run_tasks)
    models = select_outer_models(archives, rows, fold, variants)
    return (
        pl.DataFrame(choices).with_columns(fold=pl.lit(fold, pl.Int64), seed=config.seed),
        score_test_rows(config, models, dropout_passes, run_tasks).with_columns(seed=config.seed),
    )


def select_outer_models(
    archives: Archives, rows: pl.DataFrame, fold: int, variants: Mapping[str, Parameters]
) -> list[EvaluatedModel]:
    """Return each of `variants`, as fitted on the `rows` outside `fold`, with no decision rule."""
    train, test = rows.filter(pl.col("fold") != fold), rows.filter(fold=fold)
    return [
        EvaluatedModel(variant, archive, train, test)
        for variant, archive in select_archives(archives, fold, variants).items()
    ]


def load_outer_models(
    config: TrainingConfig,
    fold_models: pl.DataFrame,
    records: pl.DataFrame,
    folds: pl.DataFrame,
    run_tasks: TaskRunner,
) -> list[EvaluatedModel]:
    """Return the model of each row of `fold_models`. These are kept in the task cache, not in the lake."""
    rows, models = select_split(records, folds, "test"), []
    choices_by_fold = {
        fold: choices for (fold,), choices in fold_models.partition_by("fold", as_dict=True).items()
    }
    variants_by_fold = {
        fold: {variant: json.loads(text) for variant, text in choices["variant", "parameters"].rows()}
        for fold, choices in choices_by_fold.items()
    }
    groups = [(fold, variants.values()) for fold, variants in variants_by_fold.items()]
    archives = refit_groups(config, rows, groups, run_tasks)
    for fold, choices in choices_by_fold.items():
        fitted = select_outer_models(archives, rows, fold, variants_by_fold[fold])
        models += [
            replace(model, archive=attach_decision_rule(model.archive, rule))
            for model, rule in zip(fitted, read_decision_rules(choices), strict=True)
        ]
    return models


def collect_predictions(
    config: TrainingConfig,
    folds: pl.DataFrame,
    cv_predictions: Frame,
    fold_models: pl.DataFrame,
    outer_predictions: pl.DataFrame,
    models: pl.DataFrame,
) -> pl.DataFrame:
    """Return the validation and test rows of each of `fold_models`, under that fold's decision rule."""
    frames = []
    for choice, rule in zip(fold_models.to_dicts(), read_decision_rules(fold_models), strict=True):
        fold, variant = choice["fold"], choice["variant"]
        validation = select_candidate_rows(
            config, json.loads(choice["parameters"]), cv_predictions.filter(fold=fold), folds
        )
        test = outer_predictions.filter(fold=fold, variant=variant)
        splits = {"validation": validation, "test": test[*RECORD_COLUMNS, "fold", "score", "score_std"]}
        frames += [
            rule.classify_rows(rows).with_columns(split=pl.lit(split), variant=pl.lit(variant))
            for split, rows in splits.items()
        ]
    final_thresholds = models.select("variant", final_threshold="threshold")
    predictions = pl.concat(frames, how="diagonal").join(final_thresholds, "variant", maintain_order="left")
    return predictions.with_columns(seed=config.seed)
