"""Selecting predictions, and checking which metrics their scores support."""

from collections.abc import Mapping

import polars as pl

# Nested cross-validation has several validation rows per test row. A lazy frame is read one model at a time.
Frame = pl.DataFrame | pl.LazyFrame


def get_missing_scores_reason(rows: pl.DataFrame) -> str | None:
    null_count = rows["score"].null_count()
    if not null_count:
        return None
    if null_count == rows.height:
        return "The predictions have no scores."
    return "Some predictions have no score."


def get_missing_probabilities_reason(rows: pl.DataFrame) -> str | None:
    if rows["score"].is_between(0, 1).all():
        return get_missing_scores_reason(rows)
    return "The scores are not probabilities: some lie outside 0 to 1."


def select_split(predictions: Frame, split: str) -> pl.DataFrame:
    """Return the rows of `split`, "validation" or "test", without the columns that no metric reads."""
    return predictions.lazy().filter(split=split).drop("split", "simulated", strict=False).collect()


def filter_by_keys(predictions: Frame, keys: Mapping[str, object]) -> pl.LazyFrame:
    """Return the rows whose columns have the values in `keys`, where None matches null."""
    return predictions.lazy().filter(pl.col(name).eq_missing(value) for name, value in keys.items())
