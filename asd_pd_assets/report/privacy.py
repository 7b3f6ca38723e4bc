"""Suppression of small counts, and of values from which a reader of the report could derive them."""

import math
from collections.abc import Mapping

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT, is_small_count
from asd_pd_assets.fairness.groups import MISSING_GROUP
from asd_pd_assets.fairness.overall import compute_overall_verdict

_SMALL_GROUP_LABEL = f"a group of fewer than {MIN_CELL_COUNT} people"
# At full precision, a ratio can be solved for its four counts.
_RATIO_DECIMALS = 2


def format_count(count: int) -> str:
    return f"<{MIN_CELL_COUNT}" if count < MIN_CELL_COUNT else f"{count:,}"


def format_rounded_count(count: int) -> str:
    """Round `count` to a multiple of 10, so that neither a rate nor a subtraction yields an exact count."""
    return "under 10" if count < 10 else f"about {round(count, -1):,}"


def merge_small_counts(counts: Mapping[str, int], merged_key: str) -> dict[str, int]:
    """Sum the smallest of `counts` under `merged_key` until every count is at least `MIN_CELL_COUNT`.

    A single suppressed count could be derived from the total.
    """
    retained_counts = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
    merged_count = 0
    while retained_counts and (
        is_small_count(merged_count) or min(retained_counts.values()) < MIN_CELL_COUNT
    ):
        merged_count += retained_counts.popitem()[1]
    return retained_counts | ({merged_key: merged_count} if merged_count else {})


def suppress_verdicts(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Return the publishable form of rows of `fairness_verdicts`, with three additional flags.

    `has_names` is false if either group has fewer than `MIN_CELL_COUNT` subjects. `has_verdict` is also
    false if either denominator is that small, and `has_estimate` if any of the four cell counts is.
    Estimates and sample sizes are rounded.
    """
    cell_counts = [
        cell_count
        for prefix in ("", "reference_")
        for cell_count in (pl.col(f"{prefix}count"), pl.col(f"{prefix}total") - pl.col(f"{prefix}count"))
    ]
    has_small_cell = pl.any_horizontal(
        count.round(6).is_between(0, MIN_CELL_COUNT, "none").fill_null(False) for count in cell_counts
    )
    size_columns = ("people", "reference_people")
    min_denominator = pl.min_horizontal("total", "reference_total", *size_columns)
    has_verdict = (min_denominator >= MIN_CELL_COUNT).fill_null(False)
    has_estimate = has_verdict & ~has_small_cell & pl.col("estimate").is_not_null()

    def suppress_name(name_column: str, size_column: str) -> pl.Expr:
        is_small = (pl.col(size_column) < MIN_CELL_COUNT) & (pl.col(name_column) != MISSING_GROUP)
        return pl.when(is_small).then(pl.lit(_SMALL_GROUP_LABEL)).otherwise(name_column)

    subgroup, reference = suppress_name("subgroup", "people"), suppress_name("reference", "reference_people")
    scale = 10**_RATIO_DECIMALS
    return verdicts.with_columns(
        has_names=(pl.min_horizontal(size_columns) >= MIN_CELL_COUNT).fill_null(False),
        has_verdict=has_verdict,
        has_estimate=has_estimate,
        subgroup=subgroup,
        reference=reference,
        harmed=pl.when(pl.col("harmed") == pl.col("subgroup")).then(subgroup).otherwise(reference),
        estimate=pl.when(has_estimate).then(pl.col("estimate").round(_RATIO_DECIMALS)),
        # Round outwards, so that an interval that crosses a margin never appears to lie inside it.
        ci_low=pl.when(has_estimate).then((pl.col("ci_low") * scale).floor() / scale),
        ci_high=pl.when(has_estimate).then((pl.col("ci_high") * scale).ceil() / scale),
        power=pl.when(has_estimate).then(pl.col("power").round(_RATIO_DECIMALS)),
        more_people=pl.Series(map(_round_up_size, verdicts["more_people"]), dtype=pl.Int64),
    )


def build_public_statement(verdicts: pl.DataFrame) -> str:
    """Return the publishable form of `fairness_overall.statement` for one model's `verdicts`."""
    return compute_overall_verdict(suppress_verdicts(verdicts).to_dicts()).statement


def _round_up_size(size: int | None) -> int | None:
    """Round `size` up to two significant digits, and to a multiple of 10."""
    if size is None:
        return None
    step = int(10 ** max(len(str(size)) - 2, 1))
    return math.ceil(size / step) * step
