"""Adding the predictions of a model that was trained elsewhere."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import ValidationError

from asd_pd_assets.api.arguments import (
    CellValue,
    ColumnName,
    build_option_error,
    to_column_names,
    to_optional_column,
    to_optional_text,
    to_subject_column,
)
from asd_pd_assets.api.registration import AddResult, open_source_input, register_sources
from asd_pd_assets.errors import InputError
from asd_pd_assets.fairness.references import resolve_references
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.readers.frames import Frame
from asd_pd_assets.readers.values import to_sex
from asd_pd_assets.sources.imported import (
    build_import_tables,
    check_import,
    derive_import_name,
    get_attribute_name,
    infer_import_source,
    read_source_predictions,
)
from asd_pd_assets.speech.official.reader import read_prediction_directory
from asd_pd_assets.study.file import read_study, read_study_without
from asd_pd_assets.study.names import choose_source_name
from asd_pd_assets.study.sections.imports import ImportSource
from asd_pd_assets.study.shared_settings import REFERENCES

References = Mapping[Any, CellValue] | Sequence[CellValue] | str

_SOURCES_KEY = "imports"
_FIELD_RULES = {"name": "up to 64 letters, digits, - and _", "threshold": "a finite number"}


@add_python_hints()
def add_predictions(
    lake: LakeLike,
    data: Frame | Path | str,
    *,
    name: str | None = None,
    label: ColumnName | None = None,
    prediction: ColumnName | None = None,
    score: ColumnName | None = None,
    threshold: float | None = None,
    groups: Iterable[ColumnName] | None = None,
    references: References = (),
    subject: ColumnName | Literal[False] | None = None,
    subject_pattern: str | None = None,
    positive: CellValue | None = None,
    sheet: str | None = None,
    confirm: bool = False,
) -> AddResult:
    """Validate an external model's predictions and add them to the study, as `asd-pd add predictions` does.

    Args:
        lake: The lake or its directory, which is created if necessary.
        data: A pandas or polars frame, a table's file, or a directory in the speech benchmark's layout.
            A directory takes no column options.
        name: The model's name, which a frame requires: up to 64 letters, digits, `-` and `_`. Default: from
            the file's name. An existing import of this name is replaced.
        label: The column of true classes. Detected by default, like `prediction` and `score`.
        prediction: The column of predicted classes.
        score: The column of scores; higher means positive.
        threshold: The lowest score that is positive, where there is no `prediction`.
        groups: The columns to compare for fairness.
        references: The reference group of each column, as in `{"sex": "male"}`; or a list of values, each
            of which applies to the columns that have it. Default: the largest group.
        subject: The column that identifies the person. Detected by default. False: every row is a
            different person.
        subject_pattern: A regular expression whose first group extracts the person from `subject`.
        positive: The positive value, unless it is 1, yes or true.
        sheet: The sheet to read, in a workbook with several tables.
        confirm: Whether to accept reversed scores, or the same predicted class for everyone.

    Returns:
        The new import, and a summary of its columns and groups.

    Raises:
        InputError: If the predictions or an option are invalid. Nothing is changed, and no lake is created.
    """
    lake = to_lake(lake)
    fields = {
        "label": to_optional_column(label),
        "prediction": to_optional_column(prediction),
        "score": to_optional_column(score),
        "threshold": threshold,
        "groups": to_column_names(groups) or None,
        "subject": to_subject_column(subject),
        "subject_pattern": subject_pattern,
        "positive": to_optional_text(positive),
        "sheet": sheet,
    }
    study = read_study(lake.root)
    previous_sources = () if study.simulated else study.imports
    with open_source_input(data, name) as source_input:
        source = _build_source(source_input.path, name, previous_sources, fields)
        predictions, subject_groups, notices = _read_source(source)
        notices += check_import(source, predictions, confirm=confirm)
    summary = [*_describe_import(source, predictions, subject_groups), *(f"  {line}" for line in notices)]
    settings = {}
    if resolved := _resolve_references(references, subject_groups):
        source = source.model_copy(update={"shared_settings": {REFERENCES: resolved}})
        other_references = read_study_without(lake.root, _SOURCES_KEY, [source.name]).fairness.references
        settings[REFERENCES] = other_references | resolved
    return register_sources(
        lake,
        _SOURCES_KEY,
        [source],
        settings=settings,
        previous_sources=previous_sources,
        summary=summary,
        frame=source_input.frame,
    )


def _build_source(
    path: Path, name: str | None, previous_sources: Sequence[ImportSource], fields: Mapping[str, Any]
) -> ImportSource:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or directory.")
    if path.is_dir() and any(value is not None for value in fields.values()):
        raise InputError(f"{path}: a prediction directory has fixed columns, so it takes no column options.")
    name = name or choose_source_name(derive_import_name(path), path, previous_sources)
    try:
        source = ImportSource(name=name, path=path.resolve())
        return source if path.is_dir() else infer_import_source(source.path, name=name, **fields)
    except ValidationError as error:
        raise build_option_error(error, _FIELD_RULES) from None


def _read_source(source: ImportSource) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """Return the rows of `predictions` and of `subject_groups`, and notices on how rows were counted."""
    if source.path.is_dir():
        return *read_prediction_directory(source.path), []
    predictions = read_source_predictions(source)
    return *build_import_tables(source, predictions), predictions.notices


def _resolve_references(references: References, subject_groups: pl.DataFrame) -> dict[str, str]:
    """Return `references` by attribute. An import renames a sex column and its values, so these follow."""
    if isinstance(references, Mapping):
        references = [f"{column}={value}" for column, value in references.items()]
    partitions = subject_groups.partition_by("attribute", as_dict=True)
    values_by_attribute = {attribute: rows["value"] for (attribute,), rows in partitions.items()}
    renamed = []
    for text in [references] if isinstance(references, str) else map(str, references):
        column, separator, value = text.rpartition("=")
        attribute, sex = get_attribute_name(column), to_sex(pl.Series([value]), location=text)[0]
        is_known_sex = sex in ("female", "male") and sex in values_by_attribute.get("sex", ())
        if is_known_sex and (not separator or attribute == "sex"):
            value = sex
        renamed.append(f"{attribute}{separator}{value}")
    return resolve_references(renamed, values_by_attribute)


def _describe_import(
    source: ImportSource, predictions: pl.DataFrame, subject_groups: pl.DataFrame
) -> Iterator[str]:
    yield (
        f"{source.name}: {predictions.height:,} predictions ({predictions['label'].sum():,} positive) "
        f"of {predictions['subject'].n_unique():,} people."
    )
    if source.path.is_dir():
        for key in ("task", "setting", "seed"):
            yield f"  {key.capitalize()}s: {', '.join(map(str, predictions[key].unique().sort()))}"
    else:
        fields = source.model_dump(exclude={"name", "path", "groups"}, exclude_none=True)
        yield "  Columns: " + ", ".join(f"{role} = {value}" for role, value in fields.items() if value != "")
    for (attribute,), rows in subject_groups.group_by("attribute", maintain_order=True):
        values = rows["value"]
        missing = f"; missing, or not the same in all of a person's rows, for {values.null_count():,}"
        yield f"  Group {attribute}: {values.drop_nulls().n_unique()} values{missing * values.has_nulls()}"
    if subject_groups.is_empty():
        yield "  There is no group, so there will be no fairness verdict."
