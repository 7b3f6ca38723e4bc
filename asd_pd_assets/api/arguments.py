"""Normalising the Python values that the API's functions accept."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import ValidationError

from asd_pd_assets.errors import InputError
from asd_pd_assets.readers.frames import to_column_name
from asd_pd_assets.readers.subjects import NO_SUBJECT

# A pandas frame may label its columns with integers.
ColumnName = str | int
CellValue = str | float | bool


def to_optional_text(value: CellValue | None) -> str | None:
    return None if value is None else str(value)


def to_optional_column(column: ColumnName | None) -> str | None:
    return None if column is None else _to_column(column)


def to_column_names(columns: Iterable[ColumnName] | ColumnName | None) -> tuple[str, ...]:
    """Return `columns` as a tuple. A single name need not be in a list."""
    if columns is None:
        return ()
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return (_to_column(columns),)
    return tuple(map(_to_column, columns))


def to_column_mapping(columns: Mapping[str, ColumnName] | None) -> dict[str, str]:
    return {role: _to_column(column) for role, column in (columns or {}).items()}


def to_subject_column(subject: ColumnName | Literal[False] | None) -> str | None:
    """Return the `subject` argument of `resolve_subjects`."""
    return NO_SUBJECT if subject is False else to_optional_column(subject)


def build_option_error(error: ValidationError, rules: Mapping[str, str] | None = None) -> InputError:
    """Return an error that names the option behind a source's first invalid field.

    Args:
        error: The error from the source's model.
        rules: What each field takes, where pydantic's own description is unclear.
    """
    details = error.errors()[0]
    field = str(details["loc"][0])
    option = "--" + field.removesuffix("s").replace("_", "-")
    rule = f"{option} takes {rules[field]}" if rules and field in rules else f"{option}: {details['msg']}"
    return InputError(f"{rule}, but got {details['input']!r}.")


def _to_column(column: Any) -> str:
    # Text is left as it is, because a Parquet file's column names are not normalised.
    return column if isinstance(column, str) else to_column_name(column)
