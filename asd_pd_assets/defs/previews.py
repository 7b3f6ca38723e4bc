"""The rows that the UI shows for a partition. Dagster renders a table value inline, and as plain text."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import dagster as dg
import polars as pl

from asd_pd_assets.lake.schema import SCOPE, SIMULATED, Table
from asd_pd_assets.lake.tables.evaluation import LEADERBOARD
from asd_pd_assets.lake.tables.fairness import FAIRNESS_OVERALL, FAIRNESS_VERDICTS
from asd_pd_assets.lake.tables.report import FINDINGS
from asd_pd_assets.lake.tables.screening_models import RECOMMENDATION
from asd_pd_assets.report.formatting import (
    METRIC_NAMES,
    Row,
    format_estimate,
    format_identifier,
    format_list,
    format_model_name,
    get_interval,
)

MAX_SAMPLE_ROWS = 5
MAX_SAMPLE_COLUMNS = 14
MAX_SAMPLE_CELL_LENGTH = 600
_RANK_MARKS = {
    "tied_with_best": ("*", "It could be the best: no other model is shown to be better."),
    "beats_controls": ("†", "It is shown to beat every control."),
}

PreviewRow = dict[str, str | None]


def build_previews(table: Table, frame: pl.DataFrame) -> dict[str, dg.TableMetadataValue]:
    """Return, by label, a summary of all rows of a table of conclusions, or the first rows of any other."""
    builders = _ROW_BUILDERS.get(table.name, {"preview": _iter_sample_rows})
    rows_by_label = {label: list(iter_rows(frame)) for label, iter_rows in builders.items()}
    return {label: _to_table_value(rows) for label, rows in rows_by_label.items() if rows}


def _to_table_value(rows: Sequence[PreviewRow]) -> dg.TableMetadataValue:
    """Return `rows` without the columns that are empty in all of them."""
    all_names = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in all_names if any(row.get(name) for row in rows)]
    return dg.MetadataValue.table(
        [dg.TableRecord({name: row.get(name) or "" for name in names}) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in names]),
    )


def _iter_sample_rows(frame: pl.DataFrame) -> Iterator[PreviewRow]:
    """Yield the first rows, with the columns that vary before the constant ones."""
    scope_names = {column.name for column in SCOPE}
    head = frame.head(MAX_SAMPLE_ROWS).drop(SIMULATED.name)
    names = [series.name for series in head if series.null_count() < len(series)]
    is_constant = frame.select(pl.col(name).eq_missing(pl.col(name).first()).all() for name in names)
    names.sort(key=lambda name: (is_constant[name].item(), name in scope_names))
    for row in head.iter_rows(named=True):
        yield {name: _format_cell(row[name]) for name in names[:MAX_SAMPLE_COLUMNS]}


def _format_cell(value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if len(text) <= MAX_SAMPLE_CELL_LENGTH else f"{text[:MAX_SAMPLE_CELL_LENGTH]}…"


def _iter_findings(findings: pl.DataFrame) -> Iterator[PreviewRow]:
    for severity, sentence in findings.select("severity", "sentence").iter_rows():
        yield {"severity": severity, "finding": sentence}


def _iter_recommendation(recommendation: pl.DataFrame) -> Iterator[PreviewRow]:
    row = recommendation.row(0, named=True)
    values = {"model": format_model_name(row), "reason": row["reason"]}
    for metric in ("sensitivity", "specificity", "auc"):
        # The selected model's own test value is optimistic where the selection used the same subjects.
        if row[f"selection_{metric}"] is None:
            values[METRIC_NAMES[metric]] = _format_cell(row[metric])
        else:
            estimate = format_estimate(row, f"selection_{metric}")
            values[METRIC_NAMES[metric]] = f"{estimate} for the whole procedure, with the choice of model"
    values |= {"threshold": _format_cell(row["threshold"]), "top features": row["top_features"]}
    return ({"cohort": name, row["cohort"]: text} for name, text in values.items() if text)


def _iter_leaderboard(leaderboard: pl.DataFrame) -> Iterator[PreviewRow]:
    for row in leaderboard.iter_rows(named=True):
        metrics = dict.fromkeys((row["ranked_by"], "sensitivity", "specificity", "auc"))
        marks = [mark for column, (mark, _) in _RANK_MARKS.items() if row[column]]
        yield {
            "test set": row["test_set"],
            "setting": row["setting"],
            "rank": "".join([_format_cell(row["rank"]), *marks]),
            "model": format_model_name(row) + (" (control)" if row["control"] else ""),
            **{METRIC_NAMES[metric]: _format_narrow_estimate(row, metric) for metric in metrics},
        }


def _format_narrow_estimate(row: Row, metric: str) -> str:
    low, high = get_interval(row, metric)
    if row[metric] is None or low is None or high is None:
        return format_estimate(row, metric)
    # The word joiner prevents a line break inside the interval.
    return f"{row[metric]:.3f} ({low:.2f}\N{EN DASH}\N{WORD JOINER}{high:.2f})"


def _iter_leaderboard_notes(leaderboard: pl.DataFrame) -> Iterator[PreviewRow]:
    for column, (mark, meaning) in _RANK_MARKS.items():
        if leaderboard[column].any():
            yield {"model": mark, "note": meaning}
    for model, note in leaderboard.select("model", "note").drop_nulls().unique(maintain_order=True).rows():
        yield {"model": model, "note": note}


def _iter_caveats(results: pl.DataFrame) -> Iterator[PreviewRow]:
    for reason in results.filter("unreliable")["unreliable_reason"].unique(maintain_order=True):
        yield {"caveat": f"These results are unreliable. {reason}"}
    if "beats_controls" in results.columns and results["beats_controls"].max() is False:
        yield {"caveat": "No model is shown to beat every control."}
    if "amended" in results.columns and results["amended"].any():
        yield {"caveat": "The fairness plan was changed after results existed."}


def _iter_verdict_counts(verdicts: pl.DataFrame) -> Iterator[PreviewRow]:
    """Yield, for each model, the counts of its primary verdicts by attribute, and its failed contrasts."""
    primary = verdicts.filter("primary")
    for _, model_rows in primary.group_by("setting", "model", "variant", maintain_order=True):
        rows = model_rows.to_dicts()
        attributes = dict.fromkeys(row["attribute"] for row in rows)
        failed = [row for row in rows if row["verdict"] == "not_equivalent"]
        yield {
            "setting": rows[0]["setting"],
            "model": format_model_name(rows[0]),
            **{
                f"by {name}": _format_verdict_counts([row for row in rows if row["attribute"] == name])
                for name in attributes
            },
            "not equivalent": format_list(
                f"{row['metric']} of {row['subgroup']} against {row['reference']}" for row in failed
            ),
        }


def _format_verdict_counts(rows: Sequence[Row]) -> str:
    counts = Counter(
        f"{row['verdict']} ({row['alternative_verdict']} against another reference)"
        if row["alternative_verdict"] not in (None, row["verdict"])
        else str(row["verdict"])
        for row in rows
    )
    return ", ".join(f"{count} {format_identifier(verdict)}" for verdict, count in counts.most_common())


def _iter_models_by_verdict(overall: pl.DataFrame) -> Iterator[PreviewRow]:
    for (setting, verdict), rows in overall.group_by("setting", "verdict", maintain_order=True):
        models = ", ".join(map(format_model_name, rows.to_dicts()))
        yield {"setting": setting, "verdict": format_identifier(verdict or ""), "models": models}


def _iter_statements(overall: pl.DataFrame) -> Iterator[PreviewRow]:
    for row in overall.iter_rows(named=True):
        yield {"setting": row["setting"], "model": format_model_name(row), "statement": row["statement"]}


_ROW_BUILDERS: dict[str, dict[str, Callable[[pl.DataFrame], Iterator[PreviewRow]]]] = {
    FINDINGS.name: {"preview": _iter_findings},
    RECOMMENDATION.name: {"preview": _iter_recommendation},
    LEADERBOARD.name: {
        "caveats": _iter_caveats,
        "preview": _iter_leaderboard,
        "notes": _iter_leaderboard_notes,
    },
    FAIRNESS_VERDICTS.name: {"caveats": _iter_caveats, "preview": _iter_verdict_counts},
    FAIRNESS_OVERALL.name: {
        "caveats": _iter_caveats,
        "preview": _iter_models_by_verdict,
        "statements": _iter_statements,
    },
}
