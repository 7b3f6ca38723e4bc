"""Detection of records that occur in more than one source."""

from collections.abc import Sequence

import polars as pl

from asd_pd_assets.screening.data.row_codes import (
    MIN_DISTINCT_PROPORTION,
    encode_records,
    encode_rows,
    list_record_columns,
)
from asd_pd_assets.study.sections.screening import ITEMS

# Two sources are releases of one table if they share this proportion of the smaller one's records.
_MIN_OVERLAP_PROPORTION = 0.2
# More records than this with equal features, label and age cannot be matched to each other.
_MAX_MATCH_CANDIDATES = 20


def find_exact_duplicates(
    valid: pl.DataFrame, features: Sequence[str], groups: Sequence[str]
) -> pl.DataFrame:
    """Return the records that also occur in an earlier source. Repeats within one source are retained."""
    keyed = valid.select("source", "row", "item", "subject", "cohort").with_columns(
        record=encode_records(valid, features, groups)
    )
    is_distinctive = keyed.select("source", "record").n_unique() >= MIN_DISTINCT_PROPORTION * keyed.height
    first_occurrences = keyed.group_by("cohort", "record").agg(
        first_source=pl.first("source"), first_row=pl.first("row")
    )
    duplicates = keyed.join(first_occurrences, on=("cohort", "record")).filter(
        pl.col("source") != pl.col("first_source")
    )
    if list(features) != list(ITEMS) and not is_distinctive:
        duplicates = duplicates.clear()
    return duplicates.select("item", "first_source", "first_row")


def find_incomplete_duplicates(
    valid: pl.DataFrame, features: Sequence[str], groups: Sequence[str]
) -> pl.DataFrame:
    """Return duplicates between widely overlapping sources, where a null attribute matches any value."""
    attributes = [name for name in list_record_columns((), groups) if name != "age"]
    rows = valid.select(
        "source",
        "row",
        "item",
        attributes=pl.struct(attributes),
        key=encode_rows(valid, ["cohort", "age", "label", *features]),
        source_index=pl.col("source").rle_id(),
        source_size=pl.len().over("source"),
    )
    is_distinctive = (pl.col("key").n_unique() >= MIN_DISTINCT_PROPORTION * pl.len()).over("source")
    rows = rows.filter(is_distinctive, pl.len().over("key").is_between(2, _MAX_MATCH_CANDIDATES))
    pairs = rows.join(rows, "key", suffix="_first", maintain_order="left_right").filter(
        pl.col("source_index_first") < pl.col("source_index"),
        *(
            (pl.col("attributes").struct[index] == pl.col("attributes_first").struct[index]).fill_null(True)
            for index in range(len(attributes))
        ),
    )
    shared_count = pl.col("item").n_unique().over("source", "source_first")
    is_overlapping = shared_count >= _MIN_OVERLAP_PROPORTION * pl.min_horizontal(
        "source_size", "source_size_first"
    )
    return pairs.filter(is_overlapping).select("item", first_source="source_first", first_row="row_first")
