"""Questionnaire tables for use as sources, and the cleaning that a run applies to them."""

import numpy as np
import polars as pl

from asd_pd_assets.screening.data.records import drop_rejects, find_rejects, read_rows
from asd_pd_assets.study.sections.screening import ITEMS, ScreeningData, ScreeningSource

FEATURES = list(ITEMS)


def create_answers(count, seed=0, *, cutoff=None, ages=(2, 11)):
    """Return `count` questionnaires whose label is `item sum >= cutoff`, or a noisy function of the sum."""
    rng = np.random.default_rng(seed)
    items = (rng.random((count, 10)) < rng.beta(2, 2, (count, 1))).astype(int)
    total = items.sum(axis=1)
    label = total + rng.normal(0, 2, count) > 5 if cutoff is None else total >= cutoff
    return pl.DataFrame(items, FEATURES, orient="row").with_columns(
        age=rng.integers(ages[0], ages[1] + 1, count),
        sex=rng.choice(["f", "m"], count),
        ethnicity=rng.choice(["Asian", "Black", "White European", "Latino"], count),
        label=label.astype(int),
    )


def create_constant_block(count, seed=0, patterns=2):
    """Return `count` rows with only `patterns` distinct answer patterns, labelled by sex."""
    rows = create_answers(count, seed)
    pattern_indices = np.random.default_rng(seed).integers(patterns, size=count)
    items = np.array([[1, 0, 1, 0, 1, 0, 1, 0, 1, 0], [0, 1, 1, 0, 0, 1, 1, 0, 0, 1]])[pattern_indices]
    return rows.with_columns(*pl.DataFrame(items, FEATURES), label=(pl.col("sex") == "m").cast(pl.Int64))


def write_study_sources(directory, tables, **settings):
    """Write each of `tables` as `<name>.csv` in `directory`, and return a study of those sources."""
    for name, table in tables.items():
        table.write_csv(directory / f"{name}.csv")
    sources = [ScreeningSource(name=name, path=directory / f"{name}.csv") for name in tables]
    return ScreeningData(sources=sources, **settings)


def create_screening_data(*paths):
    return ScreeningData(sources=[ScreeningSource(name=path.name, path=path) for path in paths])


def clean_records(study, protocol="strict"):
    """Return the records and rejects of `study`."""
    rows = read_rows(study)
    rejects = find_rejects(rows, list(study.features), study.groups, protocol)
    records = drop_rejects(rows, rejects)
    assert records.height + rejects.height == rows.height
    return records, rejects


def count_rows_by(frame, *columns):
    return {key if len(columns) > 1 else key[0]: part.height for key, part in frame.group_by(columns)}


def count_cohort_records(records):
    """Return (record count, positive count) by cohort."""
    return {cohort: (part.height, part["label"].sum()) for (cohort,), part in records.group_by("cohort")}
