"""Resolving which rows of a table belong to one subject, for `add`, `audit`, the inbox and every run."""

import math
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from asd_pd_assets.errors import InputError
from asd_pd_assets.readers import values
from asd_pd_assets.readers.columns import SEX_NAMES, find_matching_columns, format_values, is_unnamed
from asd_pd_assets.readers.duplicates import find_copied_rows
from asd_pd_assets.readers.identifiers import (
    MIN_IDENTIFIER_VALUES,
    PERSON_WORDS,
    PROBABLE_SUBJECT_NAMES,
    SUBJECT_NAMES,
    count_values,
    has_identifier_name,
    has_name,
    is_row_index,
    is_serial_number,
    parse_integers,
)
from asd_pd_assets.readers.table import SourceTable

# The value of `subject` which declares that every row is a different subject.
NO_SUBJECT = ""
NO_SUBJECT_HINT = "or pass --no-subject (in Python, subject=False) if every row is a different person"

# Columns whose values repeat across subjects, even if they are named as identifiers.
_CONTEXT_NAMES = (
    r"(site|cent(er|re)|hospital|clinic|ward|region|country|school|visit|event|session|wave|arm|group|batch"
    r"|rater|doctor|clinician|provider|device|scanner|task|item|fold|model|run|seed)\w*|age\w*"
)
# Patterns that extract the subject from a value such as `P07_visit2.wav`, `P07b` or `visit2_P07`.
_PREFIX_PATTERNS = (r"^(.+)[-_ /][^-_ /]+$", r"^([^-_ /]+)[-_ /]", r"^(.+)\.\d+$", r"^(.*\d)[A-Za-z]+\d?$")
_SUFFIX_PATTERN = r"^[^-_ /]+[-_ /](.+)$"
_DATE = r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(\D|$)"
_MIN_UNNAMED_VALUES = 20
_MAX_ROWS_PER_PREFIX = 10
_MAX_VALUES_SEARCHED = 100_000
_MAX_SEX_CONFLICT_RATE = 0.1
_MIN_AGREEMENT_RATE, _MIN_AGREEMENT_Z = 0.9, 4


@dataclass(frozen=True)
class Subjects:
    """The subjects of a table. `column` and `ids` are None if every row is a different subject."""

    table: SourceTable
    column: str | None = None
    ids: pl.Series | None = None

    @cached_property
    def copied_rows(self) -> NDArray[np.bool_]:
        """A mask of the rows that repeat earlier ones in every column but the row numbers."""
        compared_columns = [
            series
            for series in self.table.frame
            if series.name == self.column
            or (_is_scalar(series) and not is_unnamed(series.name) and not is_serial_number(series))
        ]
        return find_copied_rows(pl.DataFrame(list(map(_normalize_numbers, compared_columns))))


def _normalize_numbers(series: pl.Series) -> pl.Series:
    """Return a column of numeric strings as floats, so that `0.50` in one copy equals `0.5` in another."""
    if series.dtype != pl.String or _is_text(series):
        return series
    numbers = series.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    # Above 2**53, distinct integer identifiers could round to the same float.
    return numbers if numbers.count() == series.count() and (numbers.abs() < 2**53).all() else series


def resolve_subjects(
    table: SourceTable,
    label: pl.Series,
    *,
    subject: str | None = None,
    pattern: str | None = None,
    reserved: Collection[str | None] = (),
) -> Subjects:
    """Return the subject of each row of `table`.

    Args:
        table: The table, with all its columns unless `subject` is given.
        label: Each row's class, 0 or 1. Agreement within an identifier is evidence that it is the subject.
        subject: The column of subject identifiers; NO_SUBJECT for none; None to detect it.
        pattern: A regular expression whose first group extracts the identifier from `subject`.
        reserved: The columns that have another role.

    Raises:
        InputError: Subjects may repeat, but the column or pattern that identifies them is ambiguous.
    """
    if pattern is not None:
        if not subject:
            raise InputError(
                f"{table.location}: --subject-pattern requires --subject, which names its column."
            )
        return Subjects(table, table.require_column(subject), _extract_ids(table, subject, pattern))
    if subject == NO_SUBJECT:
        return Subjects(table)
    columns = [series for series in table.frame if series.name not in reserved and _is_scalar(series)]
    column = table.require_column(subject) if subject else _detect_column(table, columns, label)
    if column is not None:
        _require_whole_id(table, table.get_series(column), label, is_subject=True)
        return Subjects(table, column, table.get_series(column))
    subjects = Subjects(table)
    for series in columns:
        if not has_name(series.name, _CONTEXT_NAMES) and (
            _is_text(series) or parse_integers(series) is not None
        ):
            _require_no_repeated_code(subjects, series, label)
            if count_values(series) == series.count():
                _require_whole_id(table, series, label, is_subject=False)
    return subjects


def has_label_agreement(ids: pl.Series, label: pl.Series) -> bool:
    """Return whether rows with equal `ids` nearly always have equal labels, significantly above chance."""
    rows = pl.DataFrame({"id": ids, "label": label}).drop_nulls()
    groups = rows.group_by("id").agg(size=pl.len(), positives=pl.sum("label")).filter(pl.col("size") > 1)
    if groups.is_empty():
        return False
    size, positives = (groups[name].cast(pl.Float64).to_numpy() for name in ("size", "positives"))
    prevalence, unanimous_count = positives.sum() / size.sum(), ((positives == 0) | (positives == size)).sum()
    unanimous_probability = prevalence**size + (1 - prevalence) ** size
    standard_deviation = math.sqrt((unanimous_probability * (1 - unanimous_probability)).sum())
    return bool(
        unanimous_count >= _MIN_AGREEMENT_RATE * len(size)
        and unanimous_count - unanimous_probability.sum() > _MIN_AGREEMENT_Z * standard_deviation
    )


def _detect_column(table: SourceTable, columns: list[pl.Series], label: pl.Series) -> str | None:
    """Return the column whose name marks it as the subject, or None. Raise InputError if it is ambiguous."""
    certain = [series for series in columns if has_name(series.name, SUBJECT_NAMES)]
    repeating = [
        series
        for series in columns
        if not has_name(series.name, f"{SUBJECT_NAMES}|{_CONTEXT_NAMES}")
        and not is_row_index(series.name)
        and has_identifier_name(series)
        and 2 < count_values(series) < series.count()
    ]
    probable = [
        series for series in repeating if has_name(series.name, f"{PROBABLE_SUBJECT_NAMES}|{PERSON_WORDS}")
    ]
    if probable and any(count_values(series) < series.count() for series in certain):
        probable = []
    candidates = [*certain, *probable] or repeating
    if not candidates:
        return None
    first = candidates[0]
    if any(not _is_same_grouping(first, other) for other in candidates[1:]):
        names = format_values(series.name for series in candidates)
        raise InputError(
            f"{table.location}: subject could be any of the columns {names}. "
            f"Name one with --subject COLUMN, {NO_SUBJECT_HINT}."
        )
    if not certain and _has_sex_conflicts(table, first):
        raise _build_ambiguity_error(table, first, "but rows with one value differ in sex")
    if not certain and not probable and not has_label_agreement(first, label):
        raise _build_ambiguity_error(table, first, "and may identify the subject")
    return first.name


def _is_scalar(series: pl.Series) -> bool:
    return not (series.dtype.is_nested() or series.dtype.is_object()) and series.count() > 0


def _is_same_grouping(first: pl.Series, second: pl.Series) -> bool:
    return first.n_unique() == second.n_unique() == pl.DataFrame([first, second]).n_unique()


def _has_sex_conflicts(table: SourceTable, ids: pl.Series) -> bool:
    for column in find_matching_columns(table.frame.columns, SEX_NAMES):
        rows = pl.DataFrame(
            {"id": ids, "sex": values.normalize_column(table.get_series(column))}
        ).drop_nulls()
        repeated = rows.group_by("id").agg(pl.len(), pl.n_unique("sex")).filter(pl.col("len") > 1)
        if (repeated["sex"] > 1).sum() > max(1, _MAX_SEX_CONFLICT_RATE * repeated.height):
            return True
    return False


def _is_text(series: pl.Series) -> bool:
    """Return whether the column contains mostly text other than numbers and dates."""
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    sample = series.drop_nulls().head(1000).cast(pl.String)
    is_date_or_number = sample.str.contains(_DATE) | sample.str.contains(r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$")
    return is_date_or_number.sum() < len(sample) / 2


def _require_no_repeated_code(subjects: Subjects, series: pl.Series, label: pl.Series) -> None:
    """Raise InputError if the values of `series`, whatever its name, repeat like subject identifiers."""
    if not _MIN_UNNAMED_VALUES <= count_values(series) < series.count():
        return
    is_original = pl.Series(~subjects.copied_rows) & series.is_not_null()
    ids, label = series.filter(is_original), label.filter(is_original)
    counts = ids.unique_counts().to_numpy()
    if counts[counts > 1].sum() < len(ids) / 2:
        return
    is_balanced = np.bincount(counts).max() >= 0.9 * len(counts)
    # A total score also repeats and agrees with the label, so integers need both kinds of evidence.
    if _is_text(ids):
        may_be_subject = is_balanced or has_label_agreement(ids, label)
    else:
        may_be_subject = (is_balanced or len(ids.rle()) == len(counts)) and has_label_agreement(ids, label)
    if may_be_subject:
        raise _build_ambiguity_error(subjects.table, series, "and may identify the subject")


def _build_ambiguity_error(table: SourceTable, series: pl.Series, evidence: str) -> InputError:
    return InputError(
        f"{table.format_column_location(series.name)}: {count_values(series):,} values repeat over "
        f"{series.count():,} rows, {evidence}. Name the subject column, as in "
        f"--subject {shlex.quote(series.name)}, {NO_SUBJECT_HINT}."
    )


def _require_whole_id(table: SourceTable, series: pl.Series, label: pl.Series, *, is_subject: bool) -> None:
    """Raise InputError for values such as `P07_1` and `P07_2`, where a substring identifies the subject."""
    for pattern, parts in _iter_repeating_parts(series, label) if _is_text(series) else ():
        first, second = parts.filter(part=parts["part"][0])["id"].head(2)
        whole_value_hint = "or pass --subject-pattern '(.+)' if each whole value is a different person"
        raise InputError(
            f"{table.format_column_location(series.name)}: values such as {format_values([first])} and "
            f"{format_values([second])} may belong to one person, {format_values([parts['part'][0]])}. "
            "Extract the subject with "
            f"--subject {shlex.quote(series.name)} --subject-pattern {shlex.quote(pattern)}, "
            f"{whole_value_hint if is_subject else NO_SUBJECT_HINT}."
        )


def _iter_repeating_parts(series: pl.Series, label: pl.Series) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each pattern that groups distinct ids like one subject's visits, with the grouped rows."""
    rows = pl.DataFrame({"id": series.cast(pl.String), "label": label}).drop_nulls("id")
    patterns = [
        pattern
        for pattern in (*_PREFIX_PATTERNS, _SUFFIX_PATTERN)
        if rows["id"].head(1000).str.contains(pattern).any()
    ]
    if not patterns:
        return
    # Ids with a common prefix are adjacent in sorted order, so sampling the lowest keeps groups intact.
    rows = rows.bottom_k(_MAX_VALUES_SEARCHED, by="id").unique("id").sort("id")
    for pattern in patterns:
        merged = rows.with_columns(part=pl.col("id").str.extract(pattern)).drop_nulls("part")
        merged = merged.filter(pl.col("part").is_duplicated())
        part_count = merged["part"].n_unique()
        if part_count < MIN_IDENTIFIER_VALUES or merged.height < rows.height / 3:
            continue
        resembles_visits = (
            pattern != _SUFFIX_PATTERN
            and merged.height <= _MAX_ROWS_PER_PREFIX * part_count
            and merged["part"].str.contains(r"\d").all()
        )
        if resembles_visits or has_label_agreement(merged["part"], merged["label"]):
            yield pattern, merged


def _extract_ids(table: SourceTable, column: str, pattern: str) -> pl.Series:
    series = values.parse_identifiers(table.get_series(column))
    try:
        # Polars' regex engine runs in linear time on any pattern. `re` is used only to count the groups.
        ids = series.str.extract(pattern, min(re.compile(pattern).groups, 1)).replace("", None)
    except re.error, pl.exceptions.PolarsError:
        raise InputError(f"--subject-pattern must be a regular expression, but got {pattern!r}.") from None
    if (unmatched := (ids.is_null() & series.is_not_null()).arg_true()).len():
        raise InputError(
            f"{table.format_column_location(column)}: every value must match --subject-pattern {pattern!r}, "
            f"but row {table.row_numbers[unmatched[0]]} holds {format_values([series[unmatched[0]]])}."
        )
    return ids
