"""The data of external validation in screening: external sources, and the plan for leaving sites out.

A study without `--external` or `--site` has none of these assets.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg
import polars as pl

from asd_pd_assets.defs.context import NoData, PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.partitions import build_partitions
from asd_pd_assets.defs.source_assets import select_source_keys
from asd_pd_assets.lake.tables.core import DATA_AUDITS
from asd_pd_assets.lake.tables.sites import (
    CASE_MIX,
    EXTERNAL_RECORDS,
    EXTERNAL_REJECTS,
    SITE_FOLDS,
    SITE_GROUPS,
)
from asd_pd_assets.screening.data.audits import audit_sources
from asd_pd_assets.screening.data.case_mix import compare_case_mix
from asd_pd_assets.screening.data.external import read_external_source
from asd_pd_assets.screening.data.reading import read_source_table
from asd_pd_assets.screening.data.sites import plan_sites
from asd_pd_assets.screening.training.config import select_training_rows
from asd_pd_assets.study.benchmarks import SCREENING
from asd_pd_assets.study.sections.screening import ProtocolName, ScreeningData, ScreeningSource
from asd_pd_assets.study.study import Study

GROUP = "screening_external"
RECORDS_KEY = "screening/screening_records"
_ONE_SITE = "Leaving a site out needs a cohort with two or more sites."


def build_data_assets(study: Study, upstream: Sequence[str]) -> Iterator[dg.AssetsDefinition]:
    if study.screening.external_sources:
        yield from _build_source_assets(study)
    if study.screening.sites:
        yield from _build_site_assets(study)


def _build_source_assets(study: Study) -> list[dg.AssetsDefinition]:
    screening = study.screening

    @table_asset(
        EXTERNAL_RECORDS,
        EXTERNAL_REJECTS,
        DATA_AUDITS,
        key_prefix="screening/external",
        group_name=GROUP,
        ins={"development": RECORDS_KEY},
        source_keys=select_source_keys(study, screening.external_sources),
        settings={
            "sources": screening.external_sources,
            "data": screening.data,
            "protocol": screening.protocol,
        },
    )
    def external_records(
        context: PartitionContext,
        development: pl.DataFrame,
        sources: Sequence[ScreeningSource],
        data: ScreeningData,
        protocol: ProtocolName,
    ) -> tuple[pl.DataFrame, ...]:
        require_rows(development, "The study has no development data.")
        results = [
            read_external_source(read_source_table(source), source, data, protocol, development)
            for source in sources
        ]
        return (
            pl.concat(result.records for result in results),
            pl.concat(result.rejects for result in results).with_columns(site="source"),
            audit_sources(pl.concat(result.rows for result in results), list(data.features), data.groups),
        )

    @table_asset(
        CASE_MIX,
        key_prefix="screening/external",
        group_name=GROUP,
        partitions_def=build_partitions(study, SCREENING),
        ins={
            "external": "screening/external/external_records",
            "records": RECORDS_KEY,
            "folds": "screening/screening_folds",
        },
        settings={"features": screening.features},
    )
    def source_case_mix(
        context: PartitionContext,
        external: pl.DataFrame,
        records: pl.DataFrame,
        folds: pl.DataFrame,
        features: Mapping[str, str],
    ) -> pl.DataFrame:
        development = select_training_rows(records, require_rows(folds, "The cohort has no model."))
        external = require_rows(external.filter(**context.partition), "No external record is in this cohort.")
        frames = [
            compare_case_mix(rows, development, features).with_columns(site=pl.lit(rows["source"][0]))
            for rows in external.partition_by("source")
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    return [external_records, source_case_mix]


def _build_site_assets(study: Study) -> list[dg.AssetsDefinition]:
    screening = study.screening

    @table_asset(
        SITE_GROUPS,
        SITE_FOLDS,
        EXTERNAL_REJECTS,
        CASE_MIX,
        key_prefix="screening/sites",
        group_name=GROUP,
        partitions_def=build_partitions(study, SCREENING),
        ins={"records": RECORDS_KEY},
        settings={
            name: getattr(screening, name) for name in ("features", "groups", "protocol", "seed", "folds")
        },
    )
    def site_plan(
        context: PartitionContext, records: pl.DataFrame, **settings: Any
    ) -> tuple[pl.DataFrame, ...]:
        if records.is_empty() or records["site"].n_unique() < 2:
            raise NoData(_ONE_SITE)
        return plan_sites(records, **settings)

    return [site_plan]
