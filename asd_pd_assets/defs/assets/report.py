"""The assets of the whole study: its history, its findings and the report."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import dagster as dg
import polars as pl

from asd_pd_assets.defs.context import PartitionContext
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.keys import KeySelection, drop_inactive_keys, select_keys
from asd_pd_assets.evaluation.history import describe_latest_changes, extend_history
from asd_pd_assets.incremental.computation import TableCheck
from asd_pd_assets.lake.tables.report import FINDINGS, REPORT, REPORT_FILE
from asd_pd_assets.lake.tables.study import HISTORY
from asd_pd_assets.report.contents import REPORT_TABLES
from asd_pd_assets.report.finding import SEVERITIES
from asd_pd_assets.report.findings import FINDINGS_TABLES, compute_findings
from asd_pd_assets.report.page import render_page
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.study import Study


def build_report_assets(study: Study, upstream: Sequence[str]) -> list[dg.AssetsDefinition]:
    upstream = drop_inactive_keys(study, upstream)

    @table_asset(
        HISTORY,
        group_name="report",
        ins={
            "inputs": "study",
            "leaderboard": select_keys(upstream, "*/leaderboard", required=False),
            "verdicts": select_keys(upstream, "*/fairness_verdicts", required=False),
        },
        settings={"tolerance": study.schedule.tolerance},
        checks=[
            TableCheck(
                "results_held",
                "No metric or verdict changed since the previous run.",
                describe_latest_changes,
            )
        ],
        summarize=lambda history: {"runs": history["run"].n_unique()},
    )
    def history(
        context: PartitionContext,
        inputs: pl.DataFrame,
        leaderboard: pl.DataFrame,
        verdicts: pl.DataFrame,
        tolerance: float,
    ) -> pl.DataFrame:
        previous, now = context.read_previous_rows(HISTORY), datetime.now(UTC).isoformat(timespec="seconds")
        return extend_history(previous, inputs, leaderboard, verdicts, now=now, tolerance=tolerance)

    @table_asset(
        FINDINGS,
        group_name="report",
        ins=_select_tables(upstream, FINDINGS_TABLES),
        summarize=lambda findings: {name: findings.filter(severity=name).height for name in SEVERITIES},
    )
    def findings(context: PartitionContext, **tables: pl.DataFrame) -> pl.DataFrame:
        return compute_findings(Results(tables))

    @table_asset(
        REPORT,
        group_name="report",
        ins=_select_tables([*upstream, HISTORY.name, FINDINGS.name], REPORT_TABLES),
        summarize=lambda report: {"bytes": report["bytes"].item()},
        estimated_seconds=1,
    )
    def report(context: PartitionContext, predictions: pl.LazyFrame, **tables: pl.DataFrame) -> pl.DataFrame:
        tables["predictions"] = predictions.filter(split="test").collect()
        content = render_page(Results(tables)).encode()
        context.write_file(REPORT_FILE, content)
        return pl.DataFrame({"path": [REPORT_FILE], "bytes": [len(content)]})

    return [history, findings, report]


def _select_tables(upstream: Sequence[str], names: Iterable[str]) -> dict[str, KeySelection]:
    """Select every asset of each table in `names`. A table such as `attention` may have none."""
    return {name: select_keys(upstream, f"**/{name}", required=False) for name in names}
