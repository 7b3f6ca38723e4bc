"""The limits of a model on the size of its training data."""

import polars as pl

from asd_pd_assets.errors import SkippedError
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.encoding import Encoder, to_raw_matrix


def require_supported_shape(config: TrainingConfig, records: pl.DataFrame) -> None:
    """Raise SkippedError if `records`, the rows of the largest fit, exceed the spec's `max_shape`."""
    if config.spec.max_shape is None:
        return
    name, (max_rows, max_columns) = config.spec.name, config.spec.max_shape
    if records.height > max_rows:
        raise SkippedError(f"{name} supports at most {max_rows:,} training rows, but has {records.height:,}.")
    encoder = Encoder.fit(to_raw_matrix(records, config.features), list(config.features.values()))
    if (column_count := sum(column.width for column in encoder.columns)) > max_columns:
        raise SkippedError(
            f"{name} supports at most {max_columns:,} columns, but has {column_count:,} after encoding."
        )
