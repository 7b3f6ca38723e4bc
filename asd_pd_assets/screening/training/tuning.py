"""Grid search by cross-validation."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import batched, combinations, product

import numpy as np
import polars as pl

from asd_pd_assets.compute.task import Task, TaskRunner
from asd_pd_assets.evaluation.metrics import compute_log_losses
from asd_pd_assets.evaluation.scores import Frame
from asd_pd_assets.evaluation.weights import compute_row_weights
from asd_pd_assets.screening.models.base import Parameters, ScreeningModelSpec
from asd_pd_assets.screening.training import fitting
from asd_pd_assets.screening.training.config import (
    TrainingConfig,
    has_holdout,
    select_training_rows,
)
from asd_pd_assets.screening.training.limits import require_supported_shape
from asd_pd_assets.screening.training.thresholds import fit_calibration
from asd_pd_assets.study.sections.screening_protocol import PAPER_THRESHOLD

_READ_BATCH_SIZE = 100_000  # Records times candidates whose validation rows are in memory together.


def score_fold(
    config: TrainingConfig,
    records: pl.DataFrame,
    folds: pl.DataFrame,
    fold: int,
    run_tasks: TaskRunner,
    has_gpu: bool = False,
) -> pl.DataFrame:
    """Return every candidate's validation scores for `fold`.

    With a holdout, these are for the fold's own rows. Under nested cross-validation they are for the rows
    of every other fold, each from the fit that leaves out both that fold and `fold`.
    """
    rows, candidates = select_training_rows(records, folds), config.candidates
    require_supported_shape(config, rows)
    row_folds = rows["fold"].to_numpy()
    arguments = {
        "versioned_spec": config.get_versioned_spec(),
        "dataset": config.build_dataset(rows),
        "folds": row_folds,
    }
    is_nested = not has_holdout(folds)
    exclusions = combinations(np.unique(row_folds).tolist(), 2 if is_nested else 1)
    pairs = list(product(range(len(candidates)), exclusions))
    fits = [(candidates[candidate], excluded_folds) for candidate, excluded_folds in pairs]
    # A fit or a batch may serve several folds. Each of them then submits the same task, which runs once.
    batches = [
        batch
        for batch in group_into_batches(config.spec, fits, has_gpu)
        if any(fold in fits[index][1] for index in batch)
    ]
    results = run_tasks(
        [
            Task(
                fitting.cross_validate,
                {**arguments, "fits": [fits[index] for index in batch]},
                cost=config.estimate_seconds(rows) * len(batch),
                uses_gpu=config.spec.is_stacked or config.spec.scores_on_gpu,
            )
            for batch in batches
        ]
    )
    scores, is_probability = np.full((len(candidates), rows.height), np.nan), np.ones(len(candidates), bool)
    for batch, result in zip(batches, results, strict=True):
        for position, (candidate, excluded_folds) in enumerate(pairs[index] for index in batch):
            if fold in excluded_folds:
                scores[candidate, np.isin(row_folds, excluded_folds)] = result[str(position)]
                is_probability[candidate] = result["is_probability"][position]
    is_validated = (row_folds != fold) if is_nested else (row_folds == fold)
    validation = rows["item", "label"].filter(is_validated)
    return pl.concat(
        validation.with_columns(
            fold=pl.lit(fold, pl.Int64),
            seed=config.seed,
            candidate=candidate,
            parameters=pl.lit(json.dumps(parameters)),
            score=scores[candidate, is_validated],
            is_probability=bool(is_probability[candidate]),
        )
        for candidate, parameters in enumerate(candidates)
    )


def select_variants(
    config: TrainingConfig, cv_predictions: Frame, folds: pl.DataFrame
) -> dict[str, Parameters]:
    """Return the `default` parameters and, as `tuned`, the first grid candidate with the best criterion."""
    variants, grid = {"default": config.spec.defaults}, config.grid
    if grid:
        compute_loss = _compute_log_loss if config.criterion == "log_loss" else _compute_f1_loss
        rows = (
            cv_predictions.lazy()
            .select("candidate", "item", "fold", "label", "score", "is_probability")
            .join(folds["item", "subject"].lazy(), "item", maintain_order="left")
        )
        losses: list[float] = []
        for batch in batched(range(len(grid)), 1 + _READ_BATCH_SIZE // folds.height, strict=False):
            batch_rows = rows.filter(pl.col("candidate").is_between(batch[0], batch[-1])).collect()
            rows_by_candidate = batch_rows.partition_by("candidate", as_dict=True)
            losses += [compute_loss(rows_by_candidate[candidate,]) for candidate in batch]
        variants["tuned"] = grid[int(np.round(losses, 12).argmin())]
    return variants


def _compute_log_loss(rows: pl.DataFrame) -> float:
    labels, scores, weights = rows["label"].to_numpy(), rows["score"].to_numpy(), compute_row_weights(rows)
    if not rows["is_probability"].all():
        scores = fit_calibration(labels, scores, weights).calibrate_scores(scores)
    return float(np.average(compute_log_losses(labels, scores), weights=weights))


def _compute_f1_loss(rows: pl.DataFrame) -> float:
    """Return the negated mean of F1 over folds."""
    positive, predicted = pl.col("label") == 1, pl.col("score") >= PAPER_THRESHOLD
    f1 = (2 * (positive & predicted).sum() / (positive.sum() + predicted.sum())).fill_nan(0)
    return -float(rows.group_by("fold").agg(f1=f1).sort("fold")["f1"].to_numpy().mean())


def group_into_batches(
    spec: ScreeningModelSpec, fits: Sequence[fitting.Fit], has_gpu: bool = False
) -> list[list[int]]:
    """Return the indices of `fits`, grouped by batch key."""
    batches: dict[Hashable, list[int]] = defaultdict(list)
    for index, fit in enumerate(fits):
        batches[spec.get_batch_key(*fit, has_gpu)].append(index)
    return list(batches.values())
