"""Adding tables of screening records, or any tables with a binary label."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import ValidationError

from asd_pd_assets.api.arguments import (
    CellValue,
    ColumnName,
    build_option_error,
    to_column_mapping,
    to_column_names,
    to_optional_column,
    to_optional_text,
    to_subject_column,
)
from asd_pd_assets.api.registration import AddResult, open_source_input, register_sources
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.readers.columns import format_values
from asd_pd_assets.readers.frames import Frame
from asd_pd_assets.screening.data.external_registration import validate_external_registration
from asd_pd_assets.screening.data.registration import validate_registration
from asd_pd_assets.screening.data.schema_inference import SchemaOptions
from asd_pd_assets.study.cohorts import read_stored_cohorts
from asd_pd_assets.study.file import read_study, read_study_without
from asd_pd_assets.study.names import choose_source_name
from asd_pd_assets.study.sections.screening import FeatureKind, InstrumentName, ScreeningSource

_SOURCES_KEY = "screening.sources"


@add_python_hints()
def add_screening(
    lake: LakeLike,
    data: Frame | Path | str | Sequence[Path | str],
    *,
    name: str | None = None,
    label: ColumnName | None = None,
    positive: CellValue | Iterable[CellValue] | None = None,
    features: Iterable[ColumnName] | None = None,
    all_features: bool = False,
    exclude: Iterable[ColumnName] | None = None,
    kinds: Mapping[ColumnName, FeatureKind] | None = None,
    groups: Iterable[ColumnName] | None = None,
    cohort: ColumnName | None = None,
    external: bool = False,
    site: ColumnName | None = None,
    split: ColumnName | Literal[False] | None = None,
    subject: ColumnName | Literal[False] | None = None,
    subject_pattern: str | None = None,
    columns: Mapping[str, ColumnName] | None = None,
    missing: CellValue | Iterable[CellValue] | None = None,
    instrument: InstrumentName | None = None,
    answer_codes: Iterable[CellValue] | None = None,
    codings: Mapping[ColumnName, Mapping[CellValue, float]] | None = None,
    female: CellValue | None = None,
    age_unit: Literal["years", "months"] | None = None,
    sheet: str | None = None,
) -> AddResult:
    """Validate tables with a binary label and add them to the study, as `asd-pd add screening` does.

    Args:
        lake: The lake or its directory, which is created if necessary.
        data: A pandas or polars frame; or one or more files: text, Excel, Parquet, SPSS, Stata or SAS.
        name: The source's name, which a frame requires. Default: the file's name. An existing source of
            this name is replaced.
        label: The column of true classes. Detected by default.
        positive: The label's positive value or values, unless it is 1, yes or true.
        features: The columns that models see. Default: the questionnaire's ten items.
        all_features: Whether every column that has no other role is a feature.
        exclude: The columns that are not features. They keep any other role.
        kinds: The kind of a feature, by column, instead of the inferred one.
        groups: The columns to compare for fairness, besides sex, ethnicity and age.
        cohort: The column that names each record's cohort.
        external: Whether the tables only test the study's final models, and inform no training or choice.
        site: The column that names each record's site. Each site is also left out in turn.
        split: The column that gives the holdout, or `"COLUMN=VALUE"` to test from that value or date onward.
            False: pool the rows although a column or the files' names suggest a split.
        subject: The column that identifies the person. Detected by default. False: every row is a
            different person.
        subject_pattern: A regular expression whose first group extracts the person from `subject`.
        columns: The table's name for each standard column that is not detected, as in `{"age": "Alter"}`.
        missing: The values that mean missing: `-9999` in every column, or `"iq=999"` in one. `"iq="`
            confirms that every value of that column is real.
        instrument: The form whose key scores the raw answers to the ten items.
        answer_codes: The code of each of the instrument's answers, in the form's order.
        codings: The number of each answer, by column, as in `{"A1": {"agree": 1, "disagree": 0}}`.
        female: The value that means female, where sex is coded.
        age_unit: The unit of the ages.
        sheet: The sheet to read, in a workbook with several tables.

    Returns:
        The new sources, and a summary of their rows and columns.

    Raises:
        InputError: If a table or an option is invalid. Nothing is changed, and no lake is created.
    """
    lake = to_lake(lake)
    options = SchemaOptions(
        to_column_names(features),
        all_features,
        to_column_names(groups),
        to_optional_column(cohort),
        to_column_names(exclude),
        _normalize_column_keys(kinds),
        site=to_optional_column(site),
        split=None if split is False else to_optional_column(split),
        ignores_split=split is False,
    )
    if unknown_kinds := [kind for kind in options.kinds.values() if kind not in get_args(FeatureKind)]:
        raise InputError(
            f"--kind takes {format_values(get_args(FeatureKind))}, but got {unknown_kinds[0]!r}."
        )
    if answer_codes is not None and instrument is None:
        raise InputError("--answer-codes requires --instrument, which names the form.")
    if options.features and all_features:
        raise InputError("Features come from --feature or from --all-features, but both were given.")
    tables = list(data) if isinstance(data, list | tuple) else [data]
    if not tables:
        raise InputError("data must have at least one table, but it is empty.")
    if name and len(tables) > 1:
        raise InputError(f"name={name!r} names one table, but got {len(tables)}. Add them one at a time.")
    positives = _to_texts(positive)
    fields = {
        "columns": _merge_columns(
            to_column_mapping(columns), label=to_optional_column(label), subject=to_subject_column(subject)
        ),
        "positive": positives[0] if len(positives) == 1 else positives or None,
        "missing": _to_texts(missing),
        "instrument": instrument,
        "answer_codes": _to_texts(answer_codes.split(",") if isinstance(answer_codes, str) else answer_codes),
        "codings": {
            column: {str(answer): number for answer, number in coding.items()}
            for column, coding in _normalize_column_keys(codings).items()
        },
        "subject_pattern": subject_pattern,
        "female": to_optional_text(female),
        "age_unit": age_unit,
        "sheet": sheet,
        "external": external,
    }
    study = read_study(lake.root)
    previous_sources = () if study.simulated else study.screening.sources
    previous_names = [source.name for source in previous_sources]
    with ExitStack() as stack:
        inputs = [stack.enter_context(open_source_input(table, name)) for table in tables]
        sources: dict[str, ScreeningSource] = {}
        for source_input in inputs:
            source = _build_source(source_input.path, name, (*previous_sources, *sources.values()), fields)
            sources[source.name] = source
        validate = (
            validate_external_registration
            if external
            else partial(validate_registration, order=previous_names)
        )
        registration = validate(
            list(sources.values()),
            options,
            study=read_study_without(lake.root, _SOURCES_KEY, sources).screening,
            base=read_study_without(lake.root, _SOURCES_KEY, previous_names).screening,
            stored_cohorts=read_stored_cohorts(lake),
        )
    return register_sources(
        lake,
        _SOURCES_KEY,
        registration.sources,
        settings=registration.settings,
        previous_sources=previous_sources,
        summary=registration.summary,
        frame=inputs[0].frame,
    )


def _to_texts(cells: CellValue | Iterable[CellValue] | None) -> tuple[str, ...]:
    """Return `cells` as a tuple of text. A single value need not be in a list."""
    if isinstance(cells, Iterable) and not isinstance(cells, str):
        return tuple(str(cell).strip() for cell in cells)
    return () if cells is None else (str(cells),)


def _normalize_column_keys[Value](mapping: Mapping[ColumnName, Value] | None) -> dict[str, Value]:
    return dict(zip(to_column_names(mapping), (mapping or {}).values(), strict=True))


def _merge_columns(columns: dict[str, str], **columns_by_role: str | None) -> dict[str, str]:
    for role, column in columns_by_role.items():
        if column is not None and columns.setdefault(role, column) != column:
            raise InputError(f"The {role} column is given twice, as {column!r} and {columns[role]!r}.")
    return columns


def _build_source(
    path: Path, name: str | None, other_sources: Sequence[ScreeningSource], fields: Mapping[str, Any]
) -> ScreeningSource:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    default_name = f"{path.name} ({fields['sheet']})" if fields["sheet"] else path.name
    try:
        return ScreeningSource(
            name=name or choose_source_name(default_name, path, other_sources), path=path.resolve(), **fields
        )
    except ValidationError as error:
        raise build_option_error(error) from None
