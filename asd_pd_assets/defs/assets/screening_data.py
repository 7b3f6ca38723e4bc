"""Screening sources, records, folds and their audits."""

from collections.abc import Sequence
from typing import Any

import dagster as dg
import polars as pl

from asd_pd_assets.defs.checks import build_audit_checks
from asd_pd_assets.defs.context import NoData, PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.defs.source_assets import select_source_keys
from asd_pd_assets.incremental.computation import TableCheck
from asd_pd_assets.lake.tables.core import DATA_AUDITS, SUBJECT_GROUPS
from asd_pd_assets.lake.tables.screening_data import (
    SCREENING_FOLDS,
    SCREENING_RECORDS,
    SCREENING_REJECTS,
    SCREENING_ROWS,
)
from asd_pd_assets.screening.data.audits import COHORT_AUDITS, SOURCE_AUDITS, audit_cohort, audit_sources
from asd_pd_assets.screening.data.folds import CohortTooSmallError, assign_folds, describe_leaks
from asd_pd_assets.screening.data.records import drop_rejects, extract_subject_groups, find_rejects, read_rows
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets.study.sections.screening import ProtocolName, ScreeningData
from asd_pd_assets.study.study import Study

_GROUP = "screening_data"
_NO_SOURCE = "The study has no screening source."
_EMPTY_COHORT = "No record belongs to this cohort."

Names = Sequence[str]


def build_data_assets(study: Study, upstream: Sequence[str]) -> list[dg.AssetsDefinition]:
    screening, cohorts = study.screening, build_partitions(study, SCREENING)
    columns = {"features": tuple(screening.features), "groups": screening.groups}

    @table_asset(
        SCREENING_ROWS,
        key_prefix="screening",
        group_name=_GROUP,
        source_keys=select_source_keys(study, screening.data.sources),
        settings={"data": screening.data},
        summarize=_count_records,
    )
    def screening_rows(context: PartitionContext, data: ScreeningData) -> pl.DataFrame:
        return require_rows(read_rows(data) if data.sources else pl.DataFrame(), _NO_SOURCE)

    @table_asset(
        DATA_AUDITS,
        key_prefix="screening/sources",
        group_name=_GROUP,
        ins={"rows": "screening/screening_rows"},
        settings=columns,
        checks=build_audit_checks(SOURCE_AUDITS),
        summarize=_count_flagged_audits,
    )
    def source_audits(
        context: PartitionContext, rows: pl.DataFrame, features: Names, groups: Names
    ) -> pl.DataFrame:
        return audit_sources(require_rows(rows, _NO_SOURCE), features, groups)

    @table_asset(
        SCREENING_REJECTS,
        key_prefix="screening",
        group_name=_GROUP,
        ins={"rows": "screening/screening_rows"},
        settings={**columns, "protocol": screening.protocol},
        summarize=lambda rejects: dict(rejects["reason"].value_counts().sort("reason").iter_rows()),
    )
    def screening_rejects(
        context: PartitionContext, rows: pl.DataFrame, features: Names, groups: Names, protocol: ProtocolName
    ) -> pl.DataFrame:
        return find_rejects(require_rows(rows, _NO_SOURCE), features, groups, protocol)

    @table_asset(
        SCREENING_RECORDS,
        SUBJECT_GROUPS,
        key_prefix="screening",
        group_name=_GROUP,
        partitions_def=cohorts,
        ins={"rows": "screening/screening_rows", "rejects": "screening/screening_rejects"},
        settings={"groups": screening.groups},
        checks=[
            TableCheck(
                "valid_records",
                "Each record has a unique id and a label.",
                _find_invalid_records,
                blocking=True,
            )
        ],
        summarize=_count_records,
    )
    def screening_records(
        context: PartitionContext, rows: pl.DataFrame, rejects: pl.DataFrame, groups: Names
    ) -> tuple[pl.DataFrame, ...]:
        cohort_rows = require_rows(rows, _NO_SOURCE).filter(cohort=context.partition["cohort"])
        records = require_rows(drop_rejects(cohort_rows, rejects), _EMPTY_COHORT)
        return records, extract_subject_groups(records, groups)

    @table_asset(
        SCREENING_FOLDS,
        key_prefix="screening",
        group_name=_GROUP,
        partitions_def=cohorts,
        ins={"records": "screening/screening_records"},
        settings=columns
        | {name: getattr(screening, name) for name in ("protocol", "seed", "holdout", "folds")},
        checks=[
            TableCheck("no_leakage", "No person is on both sides of a split.", describe_leaks, blocking=True)
        ],
        summarize=lambda folds: dict(folds["split"].value_counts().sort("split").iter_rows()),
    )
    def screening_folds(context: PartitionContext, records: pl.DataFrame, **settings: Any) -> pl.DataFrame:
        try:
            return assign_folds(require_rows(records, _EMPTY_COHORT), **settings)
        except CohortTooSmallError as error:
            raise NoData(str(error)) from None

    @table_asset(
        DATA_AUDITS,
        key_prefix="screening",
        group_name=_GROUP,
        partitions_def=cohorts,
        ins={"records": "screening/screening_records", "folds": "screening/screening_folds"},
        settings=columns,
        checks=build_audit_checks(COHORT_AUDITS),
        summarize=_count_flagged_audits,
    )
    def cohort_audits(
        context: PartitionContext, records: pl.DataFrame, folds: pl.DataFrame, features: Names, groups: Names
    ) -> pl.DataFrame:
        require_rows(records, _EMPTY_COHORT)
        return audit_cohort(context.partition["cohort"], records, folds, features, groups)

    return [
        screening_rows,
        source_audits,
        screening_rejects,
        screening_records,
        screening_folds,
        cohort_audits,
    ]


def _find_invalid_records(records: pl.DataFrame) -> list[str]:
    has_label = pl.col("label").is_in([0, 1]).fill_null(False)
    invalid_count = records.filter(pl.col("item").is_duplicated() | ~has_label).height
    return [f"{invalid_count:,} records repeat an id or lack a label."] if invalid_count else []


def _count_records(records: pl.DataFrame) -> dict[str, float]:
    return {"positives": records.filter(label=1).height, "people": records["subject"].n_unique()}


def _count_flagged_audits(audits: pl.DataFrame) -> dict[str, float]:
    return {"flagged": audits.filter("flagged").height}
