"""Integer codes that identify equal rows and identical records."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from asd_pd_assets.study.sections.screening import get_group_column

# Two rows are the same record if they are equal in these columns, the features, the groups and the label.
IDENTIFYING_COLUMNS = ("age", "sex", "ethnicity", "jaundice", "family_history")
# Below this proportion of distinct rows, equal rows are not evidence of the same subject.
MIN_DISTINCT_PROPORTION = 0.9

Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]


def encode_rows(rows: pl.DataFrame, columns: Sequence[str]) -> Codes:
    """Return one integer per row, equal for rows that are equal in `columns`.

    Codes count from 0 in sorted order, so they do not depend on the order of `rows`.
    """
    codes, bound = np.zeros(rows.height, np.int64), 1
    for name in columns:
        column = rows.get_column(name)
        distinct = column.unique().sort()
        if len(distinct) == 1:
            continue
        if bound * len(distinct) >= 2**62:
            codes, bound = _rank_codes(codes), rows.height
        ranks = distinct.search_sorted(column)
        codes, bound = codes * len(distinct) + ranks.cast(pl.Int64).to_numpy(), bound * len(distinct)
    return _rank_codes(codes)


def _rank_codes(codes: Codes) -> Codes:
    return np.unique(codes, return_inverse=True)[1]


def list_record_columns(features: Sequence[str], groups: Sequence[str]) -> list[str]:
    """Return the columns that describe a record, without its label."""
    return [*features, *IDENTIFYING_COLUMNS, *map(get_group_column, groups)]


def encode_records(rows: pl.DataFrame, features: Sequence[str], groups: Sequence[str]) -> pl.Series:
    """Return one integer per row, equal for identical records."""
    return pl.Series(encode_rows(rows, [*list_record_columns(features, groups), "label"]))
