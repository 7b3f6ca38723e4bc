"""Printing tables and messages. Users' text is never interpreted as markup or as a formula."""

import json
import sys
from typing import TYPE_CHECKING

from asd_pd_assets.cli.options import OutputFormat

if TYPE_CHECKING:
    import polars as pl

# Escape sequences in a file's cells must not reach the terminal.
_CONTROL_CHARACTERS = {code: "\ufffd" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def print_stdout(text: str = "") -> None:
    print(text.translate(_CONTROL_CHARACTERS), flush=True)


def print_stderr(text: str) -> None:
    print(text.translate(_CONTROL_CHARACTERS), file=sys.stderr, flush=True)


def print_table(frame: pl.DataFrame, output_format: OutputFormat = OutputFormat.TABLE) -> None:
    import polars as pl

    from asd_pd_assets.api.spreadsheets import format_csv

    if output_format is OutputFormat.JSON:
        # JSON has no infinity or NaN.
        finite = frame.with_columns(pl.when(pl.col(pl.Float64).is_finite()).then(pl.col(pl.Float64)))
        print(json.dumps(finite.to_dicts(), default=str))
    elif output_format is OutputFormat.CSV:
        # CSV has no lists or structs.
        json_columns = [
            pl.Series(column.name, [json.dumps(cell, default=str) for cell in column.to_list()])
            for column in frame
            if column.dtype.is_nested()
        ]
        sys.stdout.write(format_csv(frame.with_columns(json_columns)))
    else:
        print_stdout(_format_table(frame))


def _format_table(frame: pl.DataFrame) -> str:
    columns = []
    for series in frame.iter_columns():
        cells = [series.name, *map(_format_cell, series.to_list())]
        width = max(map(len, cells))
        cells.insert(1, "-" * width)
        columns.append(
            [cell.rjust(width) if series.dtype.is_numeric() else cell.ljust(width) for cell in cells]
        )
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 1e-3 else f"{value:.4f}"
    return "" if value is None else str(value).replace("\n", " ")
