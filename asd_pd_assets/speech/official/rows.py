"""The `ID AUDIOFILE DIAGNOSIS` rows of official split lists and prediction files."""

import polars as pl

from asd_pd_assets.errors import InputError
from asd_pd_assets.readers.table import SourceTable
from asd_pd_assets.readers.values import as_text
from asd_pd_assets.speech.data.naming import DIAGNOSES, parse_subject
from asd_pd_assets.speech.data.rows import require_rows


def parse_text_column(table: SourceTable, column: str) -> pl.Series:
    """Return `column` as text, without the apostrophe that an export adds to escape spreadsheet formulas."""
    return as_text(table.get_series(column)).str.replace(r"^'([=+\-@])", "$1")


def parse_official_rows(table: SourceTable) -> pl.DataFrame:
    """Return each row's `identifier`, `subject`, `file` and `label`."""
    identifier, file, diagnosis = (
        parse_text_column(table, name) for name in ("ID", "AUDIOFILE", "DIAGNOSIS")
    )
    require_rows(table, identifier.is_not_null(), "every row must have an ID", identifier)
    require_rows(table, file.is_not_null(), "every row must have an AUDIOFILE", file)
    require_rows(table, file.is_first_distinct(), "a recording must be listed once", file)
    labels = {name.lower(): label for label, name in enumerate(DIAGNOSES)}
    label = diagnosis.str.to_lowercase().replace_strict(labels, default=None, return_dtype=pl.Int64)
    require_rows(table, label.is_not_null(), "DIAGNOSIS must be Parkinson or Healthy", diagnosis)
    subject = [parse_subject(text) for text in identifier]
    return pl.DataFrame({"identifier": identifier, "subject": subject, "file": file, "label": label})


def require_one_label(rows: pl.DataFrame, location: object) -> None:
    """Raise InputError if a subject in `rows` has both labels."""
    conflicting = rows.filter(pl.col("label").n_unique().over("subject") > 1)
    if not conflicting.is_empty():
        raise InputError(
            f"{location}: a speaker must have one diagnosis, but {conflicting['subject'][0]} has both"
        )
