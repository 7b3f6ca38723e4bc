"""The `importance` table of each model, and the consensus over models."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from asd_pd_assets.compute.task import Arrays, Task, TaskRunner
from asd_pd_assets.screening.analysis.explanations import explain_model
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.evaluated import EvaluatedModel


def build_importance_table(
    config: TrainingConfig, models: Sequence[EvaluatedModel], run_tasks: TaskRunner
) -> pl.DataFrame:
    """Return each variant's feature importance, by its own method and by Shapley values.

    A variant has one of `models` per outer fold. Their values are averaged, weighted by test rows.
    """
    variants = np.array([model.variant for model in models])
    arguments = {"versioned_spec": config.get_versioned_spec(), "fold_count": count_folds(models)}
    results = run_tasks(
        [
            Task(
                explain_model,
                arguments | model.build_arguments(config),
                config.estimate_seconds(model.test),
                uses_gpu=config.spec.scores_on_gpu,
            )
            for model in models
        ]
    )
    frames = []
    for variant in dict.fromkeys(variants.tolist()):
        weights = np.array([model.test.height for model in models]) * (variants == variant)
        pooled = {
            kind: weights / weights.sum() @ np.array([result[kind] for result in results], float)
            for kind in ("paper", "shapley")
        }
        is_exact = all(result["is_exact"] for result in results)
        frames.append(_build_importance_rows(config, pooled, is_exact).with_columns(variant=pl.lit(variant)))
    return pl.concat(frames)


def count_folds(models: Sequence[EvaluatedModel]) -> int:
    """Return the number of `models` per variant: 1 for a holdout."""
    return len(models) // len({model.variant for model in models})


def _build_importance_rows(config: TrainingConfig, result: Arrays, is_exact: bool) -> pl.DataFrame:
    shapley_method = "exact_shapley" if is_exact else "sampled_shapley"
    paper_method = shapley_method if config.spec.importance == "shap" else config.spec.importance
    clipped = pl.col("raw").clip(0)  # Permuting an uninformative feature can raise accuracy by chance.
    return pl.concat(
        pl.DataFrame(
            {"kind": kind, "method": method, "feature": list(config.features), "raw": result[kind]}
        ).with_columns(
            importance=(clipped / clipped.sum()).fill_nan(0), rank=pl.col("raw").rank("min", descending=True)
        )
        for kind, method in (("paper", paper_method), ("shapley", shapley_method))
    )


def compute_consensus(importance: pl.DataFrame, controls: Sequence[str]) -> pl.DataFrame:
    """Return each feature's mean importance over models, without `controls` and models that use none."""
    is_informative = pl.col("importance").sum().over("model", "variant", "kind") > 0
    return (
        importance.filter(~pl.col("model").is_in(controls), is_informative)
        .group_by("kind", "feature", maintain_order=True)
        .agg(pl.col("importance").mean(), importance_std=pl.col("importance").std(ddof=0), models=pl.len())
        .with_columns(rank=pl.col("importance").rank("min", descending=True).over("kind"))
        .sort("kind", "rank", maintain_order=True)
    )
