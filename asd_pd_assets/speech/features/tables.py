"""The rows of the tables `acoustic_features` and `frozen_features`, for the recordings of one speech task."""

import polars as pl

from asd_pd_assets.compute.task import TaskRunner
from asd_pd_assets.speech.features.names import FEATURE_GROUPS
from asd_pd_assets.speech.features.sets import PathResolver, extract_feature_set
from asd_pd_assets.speech.features.settings import Settings, resolve_checkpoints

FROZEN_FEATURE_SETS = ("encoder", "image")


def extract_acoustic_features(
    recordings: pl.DataFrame, *, run_tasks: TaskRunner, resolve_path: PathResolver
) -> pl.DataFrame:
    """Return one row per recording and acoustic feature."""
    results = extract_feature_set("acoustic", map(resolve_path, recordings["path"]), {}, run_tasks)
    values = [float(value) for result in results for value in result["values"]]
    features = pl.DataFrame(
        [(group, name) for group, names in FEATURE_GROUPS.items() for name in names],
        ["feature_group", "feature"],
        orient="row",
    )
    rows = recordings.select("subject", "item").join(features, how="cross", maintain_order="left_right")
    return rows.with_columns(value=pl.Series(values))


def extract_frozen_features(
    recordings: pl.DataFrame,
    feature_set: str,
    settings: Settings,
    *,
    run_tasks: TaskRunner,
    resolve_path: PathResolver,
) -> pl.DataFrame:
    """Return one row per recording, with the cache key of its arrays.

    Raises UnavailableError if the checkpoint in `settings` cannot be used.
    """
    arguments = resolve_checkpoints(settings)
    results = extract_feature_set(feature_set, map(resolve_path, recordings["path"]), arguments, run_tasks)
    return recordings.select(
        "item",
        feature_set=pl.lit(feature_set),
        checkpoint=pl.lit(str(arguments["checkpoint"])),
        precision=pl.lit(arguments["precision"]),
        cache_key=pl.Series([result.key for result in results]),
    )
