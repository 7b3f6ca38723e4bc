"""Detecting columns that identify a row or a subject, from their names and values."""

import re

import numpy as np
import polars as pl

from asd_pd_assets.readers.columns import is_unnamed, normalize_name

# The patterns match the result of `normalize_name`. These names always denote the subject.
SUBJECT_NAMES = (
    r"(subject|participant|speaker)(id)?|(patient|person|child|u?subj)id|mrn|medicalrecord(no|number)"
)
_PERSON = (
    r"subj(ect)?|participant|speaker|patient|pat|pt|person|child|infant|individual|respondent|user|proband"
)
_NUMBER_SUFFIX = r"(id|no|nr|num|number|code|identifier|key|name)"
# These denote the subject if values repeat. Otherwise they may be row numbers.
PROBABLE_SUBJECT_NAMES = (
    rf"(id|pid|recordid|case(id|no|number)|({_PERSON}){_NUMBER_SUFFIX}|id({_PERSON})|nhs(no|number))"
)
# These denote the subject only at high cardinality, since `patient` may also be a yes/no column.
PERSON_WORDS = r"patient|person|child|individual|user|proband|case|name"
_ROW_ID_NAMES = r"id|index|rows?(id|no|number|names?)?|(record|sample|case)(id|no|number)\w*"
# The suffix `id`, after a separator or in camel case. `lipid` and `uric_acid` do not match.
_ID_SUFFIX = re.compile(r"(?i:[\W_](u?u|gu)?id|identifier)$|[a-z](ID|Id)$")

# With fewer distinct values, `site_id` is a category and `patient` is a class.
MIN_IDENTIFIER_VALUES = 10
_MIN_ROW_NUMBERS = 20
# Unique integers are identifiers, not measurements, if independent draws would give this many collisions.
_MIN_EXPECTED_COLLISIONS = 10
_SAMPLE_SIZE = 1000


def has_name(column: str, pattern: str) -> bool:
    return re.fullmatch(pattern, normalize_name(column)) is not None


def count_values(series: pl.Series) -> int:
    """Return the number of distinct values that are not null."""
    # Sorting hashes is several times faster than `n_unique` on millions of distinct strings.
    hashes = np.sort(series.drop_nulls().hash().to_numpy())
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + bool(hashes.size)


def has_identifier_name(series: pl.Series) -> bool:
    """Return whether the column's name marks it as an identifier, given its number of distinct values."""
    if has_name(series.name, f"{SUBJECT_NAMES}|{_ROW_ID_NAMES}") or is_unnamed(series.name):
        return True
    has_probable_name = has_name(
        series.name, f"{PROBABLE_SUBJECT_NAMES}|{PERSON_WORDS}"
    ) or _ID_SUFFIX.search(series.name)
    return bool(has_probable_name) and count_values(series) >= MIN_IDENTIFIER_VALUES


def parse_integers(series: pl.Series) -> pl.Series | None:
    """Return the column as Int64, or None unless all its values are integers."""
    if not (series.dtype.is_numeric() or series.dtype == pl.String) or not series.count():
        return None
    for sample in (series.head(_SAMPLE_SIZE), series):
        numbers = sample.cast(pl.Float64, strict=False)
        if numbers.count() < sample.count() or not ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all():
            return None
    return numbers.cast(pl.Int64)


def is_serial_number(series: pl.Series) -> bool:
    """Return whether the values are consecutive integers, or unique integers too dense to be measurements."""
    if series.count() < _MIN_ROW_NUMBERS or count_values(series.drop_nulls().head(_SAMPLE_SIZE)) < 10:
        return False
    if (numbers := parse_integers(series.drop_nulls())) is None:
        return False
    count, value_range = len(numbers), numbers.to_numpy().max() - numbers.to_numpy().min() + 1
    if (numbers.diff() == 1).sum() >= 0.95 * (count - 1) and numbers.n_unique() >= count / 10:
        return True
    return bool(count**2 / (2 * value_range) >= _MIN_EXPECTED_COLLISIONS and numbers.n_unique() == count)


def is_row_index(column: str) -> bool:
    """Return whether `column` is named as a row index, which restarts in every table."""
    return is_unnamed(column) or has_name(column, r"index|row\w*")


def is_identifier(series: pl.Series) -> bool:
    """Return whether the column is an identifier or a row number, and therefore never a feature."""
    return has_identifier_name(series) or is_serial_number(series)
