"""The Participants section: Table 1 by outcome and by site, and missing values."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.report.blocks import Block, Table
from asd_pd_assets.report.characteristics import (
    MIN_QUARTILE_COUNT,
    OTHER_SITES,
    SUPPRESSED,
    Stratification,
    Variable,
    has_minimum_classes,
    list_variables,
    select_index_records,
    stratify_by_site,
)
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.sections.screening import get_group_column

SECTION_TABLES = ("study", "screening_records", "external_records")
_MAX_COLUMNS = 5
_SUPPRESSION_NOTE = (
    f"A cell is {SUPPRESSED} if it counts fewer than {MIN_CELL_COUNT} people or would reveal one that does"
)
_CHARACTERISTICS_NOTE = (
    f"Median (quartiles), or people (% of the column). {_SUPPRESSION_NOTE}, and so are the quartiles of "
    f"fewer than {MIN_QUARTILE_COUNT} values."
)
_MISSING_NOTE = f"People (% of the column). Variables that are not listed are complete. {_SUPPRESSION_NOTE}."


class _SampleLabel(NamedTuple):
    name: str  # For the names of exported files.
    title: str


def iter_samples(results: Results) -> Iterator[tuple[str, pl.DataFrame, str]]:
    """Yield the cohort and records of each sample that has a Table 1, and a suffix if it is external."""
    for cohort in results.get_setting("screening.cohorts"):
        samples = [(cohort, results["screening_records"].filter(cohort=cohort), "")]
        for rows in results["external_records"].filter(cohort=cohort).partition_by("source"):
            samples.append((cohort, rows, f", external {rows['source'][0]}"))
        yield from (
            sample for sample in samples if has_minimum_classes(select_index_records(sample[1])["label"])
        )


def build_participants(results: Results) -> Iterator[Block]:
    features, groups, site_column = (
        results.get_setting(f"screening.{key}") for key in ("features", "groups", "site_column")
    )
    # A second table of site by outcome would suppress other cells than the first, and so reveal its cells.
    group_columns = {name: get_group_column(name) for name in groups if name != site_column}
    for cohort, records, external_suffix in iter_samples(results):
        sample = _SampleLabel(cohort + external_suffix, results.format_cohort(cohort) + external_suffix)
        subjects = select_index_records(records)
        variables = list_variables(subjects, features, group_columns)
        unit_note = " A person's first positive record, or else their first, is used." * (
            subjects.height < records.height
        )
        overall = Stratification(["All"], pl.zeros(subjects.height, pl.Int64, eager=True))
        outcomes = Stratification(["Negative", "Positive"], subjects["label"])
        yield from _build_tables("by outcome", sample, variables, [overall, outcomes], unit_note)
        if site_column and not external_suffix and len((sites := stratify_by_site(subjects)).names) > 1:
            pooling_note = f" The {OTHER_SITES} include those with a class of fewer than {MIN_CELL_COUNT}."
            yield from _build_tables(
                "by site",
                sample,
                [Variable("outcome", "binary", subjects["label"]), *variables],
                [sites],
                unit_note + pooling_note * (OTHER_SITES in sites.names),
            )


def _build_tables(
    grouping: str,
    sample: _SampleLabel,
    variables: Sequence[Variable],
    stratifications: Sequence[Stratification],
    note: str,
) -> Iterator[Table]:
    headers = [
        f"{name} (n = {size:,})"
        for strata in stratifications
        for name, size in zip(strata.names, strata.sizes, strict=True)
    ]
    rows: list[tuple[str, list[str]]] = []
    missing_rows = []
    for variable in variables:
        summaries, missing_cells = zip(*map(variable.summarize_strata, stratifications), strict=True)
        rows += [(label, [cell for cells in summaries for cell in cells[label]]) for label in summaries[0]]
        if variable.values.has_nulls():
            missing_rows.append((variable.name, [cell for cells in missing_cells for cell in cells]))
    for name, caption, table_rows, table_note in (
        ("table 1", "Characteristics", rows, _CHARACTERISTICS_NOTE),
        ("missing values", "Missing values", missing_rows, _MISSING_NOTE),
    ):
        for part, indices in enumerate(batched(range(len(headers)), _MAX_COLUMNS, strict=False)):
            yield Table(
                name=f"{name} {grouping}: {sample.name}",
                title=f"{caption} {grouping}: {sample.title}{' (continued)' * bool(part)}",
                note=table_note + note,
                rows=[
                    {"Variable": label} | {headers[index]: cells[index] for index in indices}
                    for label, cells in table_rows
                ],
            )
