"""Row-level validation of speech tables."""

import polars as pl

from asd_pd_assets.errors import InputError
from asd_pd_assets.readers.columns import format_values
from asd_pd_assets.readers.table import SourceTable


def require_rows(table: SourceTable, is_valid: pl.Series, rule: str, values: pl.Series) -> None:
    """Raise InputError, quoting `rule` and the entry of `values`, at the first row where `is_valid` fails.

    A null in `is_valid` counts as false.
    """
    if len(invalid_indices := (~is_valid.fill_null(False)).arg_true()):
        value = values[invalid_indices[0]]
        actual = "it is empty" if value is None else f"it is {format_values([value])}"
        row_number = table.row_numbers[invalid_indices[0]]
        raise InputError(f"{table.location}, row {row_number}: {rule}, but {actual}")
