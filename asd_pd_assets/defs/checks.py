"""Asset checks: reporting their results by partition, and the checks that data audits share."""

from collections.abc import Iterator, Mapping
from functools import partial

import dagster as dg
import polars as pl

from asd_pd_assets.defs.keys import to_asset_key
from asd_pd_assets.defs.markdown import escape_markdown, unescape_markdown
from asd_pd_assets.incremental.computation import TableCheck

MAX_LISTED_PROBLEMS = 20


def build_audit_checks(descriptions: Mapping[str, str]) -> list[TableCheck]:
    """Return, for each audit in `descriptions`, a check that fails if `data_audits` flags it."""
    return [TableCheck(audit, text, partial(_list_flagged, audit)) for audit, text in descriptions.items()]


def _list_flagged(audit: str, audits: pl.DataFrame) -> list[str]:
    return audits.filter("flagged", audit=audit)["detail"].to_list()


def iter_check_events(
    key: str, check: TableCheck, problems_by_partition: Mapping[str, list[str]]
) -> Iterator[dg.AssetCheckEvaluation | dg.AssetCheckResult]:
    """Yield an evaluation per partition of a range, then the result, which alone can block the run."""
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    if len(problems_by_partition) > 1:
        for partition, problems in problems_by_partition.items():
            yield dg.AssetCheckEvaluation(
                to_asset_key(key),
                check.name,
                not problems,
                severity=severity,
                description=_format_problems(problems),
                partition=partition,
            )
    all_problems = [problem for problems in problems_by_partition.values() for problem in problems]
    yield dg.AssetCheckResult(
        asset_key=to_asset_key(key),
        check_name=check.name,
        passed=not all_problems,
        severity=severity,
        description=_format_problems(all_problems),
        metadata={"problems": len(all_problems)},
    )


def _format_problems(problems: list[str]) -> str:
    lines = list(dict.fromkeys(problems))
    if len(lines) > MAX_LISTED_PROBLEMS:
        lines[MAX_LISTED_PROBLEMS:] = [f"And {len(lines) - MAX_LISTED_PROBLEMS} more."]
    return "\n\n".join(map(escape_markdown, lines)) or "Nothing found."


def read_problems(evaluation: dg.AssetCheckEvaluation) -> str:
    """Return the problems of a check as plain text, one per line. Its description is Markdown."""
    return unescape_markdown(str(evaluation.description)).replace("\n\n", "\n")
