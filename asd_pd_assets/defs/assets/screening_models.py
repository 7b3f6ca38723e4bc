"""The assets of each screening model: tuning, fitting, scoring, then importance and robustness."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import dagster as dg
import polars as pl

from asd_pd_assets.defs.context import PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.partitions import build_fold_partitions, build_partitions
from asd_pd_assets.incremental.computation import ModelRequirements
from asd_pd_assets.lake.tables.core import MODELS, PREDICTIONS
from asd_pd_assets.lake.tables.screening_models import (
    CV_PREDICTIONS,
    FOLD_MODELS,
    IMPORTANCE,
    OUTER_PREDICTIONS,
    ROBUSTNESS,
)
from asd_pd_assets.screening.analysis.importance import build_importance_table
from asd_pd_assets.screening.analysis.robustness import build_robustness_table
from asd_pd_assets.screening.training import holdout, nested, tuning
from asd_pd_assets.screening.training.config import TrainingConfig, has_holdout
from asd_pd_assets.screening.training.costs import (
    REFIT_COUNT,
    estimate_fit_cost,
    estimate_importance_cost,
    estimate_robustness_cost,
)
from asd_pd_assets.screening.training.evaluated import EvaluatedModel, StoredModel
from asd_pd_assets.screening.training.final import fit_final_models
from asd_pd_assets.screening.training.model_selection import (
    compute_model_version,
    require_model,
    select_model_specs,
)
from asd_pd_assets.screening.training.pipeline import ARCHIVE_SUFFIX
from asd_pd_assets.screening.training.thresholds import DecisionConfig
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets.study.study import Study

DATA_INPUTS = {"records": "screening/screening_records", "folds": "screening/screening_folds"}
_NO_SPLIT = "The cohort has too few records to score."


def build_model_assets(study: Study, upstream: Sequence[str]) -> Iterator[dg.AssetsDefinition]:
    for config in build_training_configs(study).values():
        yield from _build_assets_for_model(study, config)


def build_training_configs(study: Study) -> dict[str, TrainingConfig]:
    settings = study.screening
    criterion: Literal["log_loss", "f1"] = "f1" if settings.protocol == "paper" else "log_loss"
    return {
        name: TrainingConfig(spec, settings.features, settings.seed, criterion)
        for name, spec in select_model_specs(settings).items()
    }


def _build_assets_for_model(study: Study, config: TrainingConfig) -> Iterator[dg.AssetsDefinition]:
    spec, prefix = config.spec, f"screening/{config.spec.name}"
    dropout_passes, confidence = study.screening.dropout_passes, study.evaluation.confidence
    model_asset = partial(
        table_asset,
        key_prefix=prefix,
        group_name="screening_controls" if spec.is_control else f"screening_{spec.name}",
        partitions_def=build_partitions(study, SCREENING),
        settings={"config": config},
        get_external_state=partial(compute_model_version, spec),
        # `spec` contains the hash of a user's code, so `plugin_module` is not needed.
        model=ModelRequirements(spec.name, spec.is_control, require=partial(require_model, spec)),
        estimated_seconds=estimate_fit_cost(config, 0),
    )

    fold_count, is_nested, decision = (
        study.screening.folds,
        study.screening.is_nested,
        DecisionConfig.from_study(study),
    )
    fold_partitions = build_fold_partitions(study, SCREENING, fold_count)

    def get_inputs(*tables: str) -> dict[str, str]:
        return DATA_INPUTS | {table: f"{prefix}/{table}" for table in tables}

    @model_asset(
        CV_PREDICTIONS,
        partitions_def=fold_partitions,
        ins=DATA_INPUTS,
        summarize=lambda predictions: {"candidates": predictions["candidate"].n_unique()},
        # Two outer folds share each fit.
        estimated_seconds=estimate_fit_cost(
            config, len(config.candidates) * ((fold_count - 1) / 2 if is_nested else 1)
        ),
    )
    def cv_predictions(
        context: PartitionContext, records: pl.DataFrame, folds: pl.DataFrame, config: TrainingConfig
    ) -> pl.DataFrame:
        require_rows(folds, _NO_SPLIT)
        fold, has_gpu = int(context.partition["fold"]), config.spec.is_stacked and context.has_gpu()
        return tuning.score_fold(config, records, folds, fold, context.run_tasks, has_gpu)

    @model_asset(
        MODELS,
        ins=get_inputs("cv_predictions"),
        deps=[f"{prefix}/fold_models"] if is_nested else [],  # A failed outer fold fails the model.
        # With the downstream settings in its fingerprint, `models` shows an excluded model as skipped
        # whenever any of that model's results is stale.
        settings={
            "config": config,
            "decision": decision,
            "dropout_passes": dropout_passes,
            "confidence": confidence,
        },
        estimated_seconds=estimate_fit_cost(config, REFIT_COUNT),
    )
    def models(
        context: PartitionContext,
        records: pl.DataFrame,
        folds: pl.DataFrame,
        cv_predictions: pl.LazyFrame,
        config: TrainingConfig,
        decision: DecisionConfig,
        dropout_passes: int,
        **_downstream_settings: object,
    ) -> pl.DataFrame:
        require_rows(records, "The cohort has no records.")
        if folds.is_empty():
            return pl.DataFrame(
                [{"status": "skipped", "reason": _NO_SPLIT, "control": config.spec.is_control}]
            )
        final_models = fit_final_models(
            config, decision, records, folds, cv_predictions, dropout_passes, context.run_tasks
        )
        constants = {
            "seed": config.seed,
            "status": "ok",
            "control": config.spec.is_control,
            "checkpoint": require_model(config.spec),
            "note": config.spec.note,
        }
        return pl.DataFrame(
            {
                **constants,
                "variant": model.variant,
                "parameters": model.parameters,
                "threshold": model.threshold,
                "file": context.save_artifact(model.archive, ARCHIVE_SUFFIX),
            }
            for model in final_models
        )

    yield from (cv_predictions, models)

    if is_nested:

        @model_asset(
            FOLD_MODELS,
            OUTER_PREDICTIONS,
            partitions_def=fold_partitions,
            ins=get_inputs("cv_predictions"),
            settings={"config": config, "decision": decision, "dropout_passes": dropout_passes},
            estimated_seconds=estimate_fit_cost(config, REFIT_COUNT),
        )
        def fold_models(
            context: PartitionContext,
            records: pl.DataFrame,
            folds: pl.DataFrame,
            cv_predictions: pl.LazyFrame,
            config: TrainingConfig,
            decision: DecisionConfig,
            dropout_passes: int,
        ) -> tuple[pl.DataFrame, ...]:
            require_rows(folds, _NO_SPLIT)
            return nested.evaluate_outer_fold(
                config, decision, records, folds, cv_predictions, dropout_passes, context.run_tasks
            )

        @model_asset(
            PREDICTIONS,
            ins=get_inputs("cv_predictions", "fold_models", "outer_predictions", "models"),
            summarize=_compute_test_accuracy,
        )
        def nested_predictions(
            context: PartitionContext,
            records: pl.DataFrame,
            folds: pl.DataFrame,
            cv_predictions: pl.LazyFrame,
            config: TrainingConfig,
            **tables: pl.DataFrame,
        ) -> pl.DataFrame:
            return nested.collect_predictions(
                config, require_rows(folds, _NO_SPLIT), cv_predictions, **tables
            )

        yield from (fold_models, nested_predictions)
    else:

        @model_asset(
            PREDICTIONS,
            ins=get_inputs("cv_predictions", "models"),
            settings={"config": config, "dropout_passes": dropout_passes},
            summarize=_compute_test_accuracy,
        )
        def holdout_predictions(
            context: PartitionContext,
            records: pl.DataFrame,
            folds: pl.DataFrame,
            cv_predictions: pl.LazyFrame,
            models: pl.DataFrame,
            config: TrainingConfig,
            dropout_passes: int,
        ) -> pl.DataFrame:
            require_rows(folds, _NO_SPLIT)
            stored = read_stored_models(context, models)
            return holdout.predict_holdout(
                config, stored, records, folds, cv_predictions, dropout_passes, context.run_tasks
            )

        yield holdout_predictions

    evaluated_models = {"models": f"{prefix}/{'fold_models' if is_nested else 'models'}"}
    test_set_count = fold_count if is_nested else 1

    @model_asset(
        IMPORTANCE,
        ins=get_inputs("predictions") | evaluated_models,
        estimated_seconds=estimate_importance_cost(config, test_set_count),
    )
    def importance(
        context: PartitionContext,
        records: pl.DataFrame,
        folds: pl.DataFrame,
        models: pl.DataFrame,
        predictions: pl.LazyFrame,
        config: TrainingConfig,
    ) -> pl.DataFrame:
        # Only a variant that has predictions is explained, and so counted in the consensus.
        variants = predictions.select("variant").unique().collect()
        scored = models.join(variants, on="variant", how="semi", maintain_order="left")
        evaluated = _load_evaluated_models(context, config, scored, records, folds)
        return build_importance_table(config, evaluated, context.run_tasks)

    @model_asset(
        ROBUSTNESS,
        ins=get_inputs("predictions", "importance") | evaluated_models,
        settings={"config": config, "confidence": confidence},
        estimated_seconds=estimate_robustness_cost(config, test_set_count),
    )
    def robustness(
        context: PartitionContext,
        records: pl.DataFrame,
        folds: pl.DataFrame,
        models: pl.DataFrame,
        predictions: pl.LazyFrame,
        importance: pl.DataFrame,
        config: TrainingConfig,
        confidence: float,
    ) -> pl.DataFrame:
        evaluated = _load_evaluated_models(context, config, models, records, folds)
        return build_robustness_table(
            config, evaluated, predictions, importance, confidence, context.run_tasks
        )

    yield from (importance, robustness)


def _load_evaluated_models(
    context: PartitionContext,
    config: TrainingConfig,
    models: pl.DataFrame,
    records: pl.DataFrame,
    folds: pl.DataFrame,
) -> list[EvaluatedModel]:
    """Return the models that scored the test rows, from rows of `models` or else of `fold_models`."""
    if has_holdout(require_rows(folds, _NO_SPLIT)):
        return holdout.attach_holdout(read_stored_models(context, models), records, folds)
    return nested.load_outer_models(config, models, records, folds, context.run_tasks)


def read_stored_models(context: PartitionContext, models: pl.DataFrame) -> list[StoredModel]:
    rows = models.select("cohort", "model", "variant", "parameters", "file").rows()
    return [
        StoredModel(cohort, name, variant, parameters, context.resolve_path(file).read_bytes())
        for cohort, name, variant, parameters, file in rows
    ]


def _compute_test_accuracy(predictions: pl.DataFrame) -> dict[str, float]:
    accuracy = (pl.col("label") == pl.col("predicted")).mean()
    by_variant = predictions.filter(split="test").group_by("variant").agg(accuracy)
    return {f"test accuracy, {variant}": value for variant, value in by_variant.rows()}
