"""Leaving one site out: the choices and the fit that score a site read none of its records."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import polars as pl

from asd_pd_assets.compute.task import TaskRunner
from asd_pd_assets.screening.training import tuning
from asd_pd_assets.screening.training.config import TrainingConfig, select_candidate_rows
from asd_pd_assets.screening.training.decision import read_decision_rules
from asd_pd_assets.screening.training.evaluated import RECORD_COLUMNS, EvaluatedModel, score_test_rows
from asd_pd_assets.screening.training.pipeline import attach_decision_rule, read_decision_rule
from asd_pd_assets.screening.training.refitting import refit_variants
from asd_pd_assets.screening.training.thresholds import DecisionConfig, fit_decision_rule


def tune_without_sites(
    config: TrainingConfig,
    decision: DecisionConfig,
    records: pl.DataFrame,
    site_groups: pl.DataFrame,
    site_folds: pl.DataFrame,
    run_tasks: TaskRunner,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `site_models` and `site_cv_predictions`: one grid search for each group of sites."""
    folds_by_group = {
        group: folds.with_columns(split=pl.lit("train"))
        for (group,), folds in site_folds.partition_by("site_group", as_dict=True).items()
    }
    choices, validation = [], []
    # Each call blocks on its tasks, so threads keep all workers busy.
    with ThreadPoolExecutor(site_folds.select("site_group", "fold").n_unique()) as threads:
        futures = {
            group: [
                threads.submit(tuning.score_fold, config, records, folds, fold, run_tasks)
                for fold in folds["fold"].unique().sort()
            ]
            for group, folds in folds_by_group.items()
        }
        for group, folds in folds_by_group.items():
            cv_predictions = pl.concat(future.result() for future in futures.pop(group))
            for variant, parameters in tuning.select_variants(config, cv_predictions, folds).items():
                rows = select_candidate_rows(config, parameters, cv_predictions, folds)
                rule, keys = fit_decision_rule(rows, decision), {"site_group": group, "variant": variant}
                choices.append({**keys, "parameters": json.dumps(parameters), **asdict(rule)})
                validation.append(
                    rule.classify_rows(rows).with_columns(site_group=group, variant=pl.lit(variant))
                )
    models = site_groups["site", "site_group"].join(
        pl.DataFrame(choices), "site_group", maintain_order="left_right"
    )
    return models, pl.concat(validation)


def predict_left_out_site(
    config: TrainingConfig,
    site_models: pl.DataFrame,
    train: pl.DataFrame,
    test: pl.DataFrame,
    run_tasks: TaskRunner,
) -> pl.DataFrame:
    """Fit one site's rows of `site_models` on `train`, the other sites, and return predictions for `test`."""
    variants = {variant: json.loads(text) for variant, text in site_models["variant", "parameters"].rows()}
    archives = refit_variants(config, train, variants, run_tasks)
    models = [
        (variant, attach_decision_rule(archives[variant], rule))
        for variant, rule in zip(variants, read_decision_rules(site_models), strict=True)
    ]
    return predict_records(config, models, test, run_tasks)


def predict_records(
    config: TrainingConfig, models: Sequence[tuple[str, bytes]], records: pl.DataFrame, run_tasks: TaskRunner
) -> pl.DataFrame:
    """Return the predictions for `records` of `models`, each a variant and its archive with a frozen rule."""
    test = records.with_columns(fold=None)
    evaluated = [EvaluatedModel(variant, archive, test.clear(), test) for variant, archive in models]
    scores = score_test_rows(config, evaluated, 1, run_tasks).select("variant", *RECORD_COLUMNS, "score")
    return pl.concat(
        read_decision_rule(archive).classify_rows(scores.filter(variant=variant))
        for variant, archive in models
    )
