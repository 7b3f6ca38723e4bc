"""The `[[imports]]` tables: predictions of external models."""

from typing import Annotated

from pydantic import Field, StringConstraints

from asd_pd_assets.study.sections.base import SUBJECT_PATTERN_DESCRIPTION, Source

# The name becomes a Dagster partition key and a file name.
ImportName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class ImportSource(Source):
    """A table of predictions, or a directory of speech predictions in the benchmark's official layout."""

    name: ImportName = Field(description="The external model's name in every table.")
    label: str = Field(default="label", description="The column of true classes.")
    prediction: str | None = Field(default=None, description="The column of predicted classes.")
    score: str | None = Field(default=None, description="The column of scores; higher means positive.")
    threshold: float | None = Field(default=None, description="Scores at or above this are positive.")
    groups: tuple[str, ...] = Field(default=(), description="The columns of groups, such as sex.")
    subject: str | None = Field(
        default=None,
        description='The column that identifies the subject. Detected when unset; "" means none.',
    )
    subject_pattern: str | None = Field(default=None, description=SUBJECT_PATTERN_DESCRIPTION)
    positive: str | None = Field(default=None, description="The positive value, unless it is 1, yes or true.")
    sheet: str | None = Field(
        default=None, description="The sheet to read, in a workbook with several tables."
    )
