"""The fits of the chosen candidates: on all training rows, or without one outer fold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from asd_pd_assets.compute.task import Task, TaskRunner
from asd_pd_assets.screening.models.base import Parameters
from asd_pd_assets.screening.training import fitting
from asd_pd_assets.screening.training.config import TrainingConfig, serialize_parameters
from asd_pd_assets.screening.training.tuning import group_into_batches

# The fold to leave out, if any, and candidates that may share a task. Equal groups reuse cached tasks.
RefitGroup = tuple[int | None, Iterable[Parameters]]
# Serialized models, by the fold that was left out and the result of `serialize_parameters`.
Archives = Mapping[tuple[int | None, str], bytes]


def refit_variants(
    config: TrainingConfig, records: pl.DataFrame, variants: Mapping[str, Parameters], run_tasks: TaskRunner
) -> dict[str, bytes]:
    """Return the serialized model of each variant, fitted on all `records`."""
    return select_archives(
        refit_groups(config, records, [(None, variants.values())], run_tasks), None, variants
    )


def refit_groups(
    config: TrainingConfig, records: pl.DataFrame, groups: Iterable[RefitGroup], run_tasks: TaskRunner
) -> Archives:
    """Fit the candidates of all `groups` concurrently, each on the `records` outside its group's fold."""
    tasks = {tuple(keys): task for group in groups for keys, task in _iter_tasks(config, records, *group)}
    return {
        key: result[str(index)].tobytes()
        for keys, result in zip(tasks, run_tasks(list(tasks.values())), strict=True)
        for index, key in enumerate(keys)
    }


def select_archives(
    archives: Archives, fold: int | None, variants: Mapping[str, Parameters]
) -> dict[str, bytes]:
    return {
        variant: archives[fold, serialize_parameters(parameters)] for variant, parameters in variants.items()
    }


def _iter_tasks(
    config: TrainingConfig, records: pl.DataFrame, fold: int | None, candidates: Iterable[Parameters]
) -> Iterator[tuple[Sequence[tuple[int | None, str]], Task]]:
    """Yield the tasks of one group, each with the keys of its models."""
    spec, distinct = config.spec, {serialize_parameters(candidate): candidate for candidate in candidates}
    if fold is not None and spec.is_stacked and "fold" in spec.batched_parameters:
        # A stack of every fold costs little more than one fit, and the other folds submit the same task.
        row_folds = records["fold"].to_numpy()
        exclusions = {other: (other,) for other in np.unique(row_folds).tolist()}
        batches = [[key] for key in distinct]
    else:
        records = records if fold is None else records.filter(pl.col("fold") != fold)
        row_folds, exclusions, keys = np.zeros(records.height, np.int64), {fold: ()}, list(distinct)
        fits = [(candidate, ()) for candidate in distinct.values()]
        batches = [[keys[index] for index in batch] for batch in group_into_batches(spec, fits)]
    arguments = {
        "versioned_spec": config.get_versioned_spec(),
        "dataset": config.build_dataset(records),
        "folds": row_folds,
    }
    for batch in batches:
        fits_by_key = {
            (other, key): (distinct[key], excluded) for key in batch for other, excluded in exclusions.items()
        }
        cost = config.estimate_seconds(records) * len(fits_by_key)
        task_arguments = {**arguments, "fits": list(fits_by_key.values())}
        yield list(fits_by_key), Task(fitting.train_models, task_arguments, cost, uses_gpu=spec.is_stacked)
