"""The flag on results whose records contain a copied or constant block."""

import polars as pl

INVALIDATING_AUDITS = ("copied_block", "constant_block")


def mark_unreliable(results: pl.DataFrame, audits: pl.DataFrame | None) -> pl.DataFrame:
    """Add `unreliable` and `unreliable_reason` to `results`, which must have a `cohort` column.

    Only cohort audits apply, because cleaning may have rejected a block that a source audit flagged.
    """
    reasons = {}
    if audits is not None:
        flagged = audits.filter(
            pl.col("flagged"),
            pl.col("audit").is_in(INVALIDATING_AUDITS),
            pl.col("source").is_null(),
            pl.col("cohort").is_not_null(),
        )
        details = pl.coalesce("detail", "audit").unique().sort().str.join(" ")
        reasons = dict(flagged.group_by("cohort").agg(details).iter_rows())
    reason = pl.col("cohort").cast(pl.String).replace_strict(reasons, default=None, return_dtype=pl.String)
    return results.with_columns(unreliable=reason.is_not_null(), unreliable_reason=reason)
