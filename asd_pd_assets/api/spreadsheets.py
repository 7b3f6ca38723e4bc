"""Writing tables that are safe to open in a spreadsheet."""

import polars as pl


def format_csv(frame: pl.DataFrame, *, separator: str = ",") -> str:
    """Return `frame` as CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    names = pl.DataFrame({"name": frame.columns}, {"name": pl.String}).select(_escape_formula(pl.col("name")))
    escaped = frame.with_columns(
        _escape_formula(pl.col(name)) for name, dtype in frame.schema.items() if dtype == pl.String
    )
    renamed = escaped.rename(dict(zip(frame.columns, names.to_series(), strict=True)))
    return renamed.write_csv(separator=separator)


def _escape_formula(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(r"^[=+\-@\t\r]") & text.cast(pl.Float64, strict=False).is_null()
    return pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text)
