"""The Speech section: the summaries of the speech protocol, and RECA-PD's attention weights."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.report.blocks import (
    COLOURS,
    Axis,
    Block,
    Heading,
    Mark,
    RowChart,
    Table,
    get_interval_columns,
)
from asd_pd_assets.report.explanation_findings import describe_missing_explanations
from asd_pd_assets.report.formatting import format_identifier
from asd_pd_assets.report.privacy import format_rounded_count
from asd_pd_assets.report.results import TASK_KEYS, Leaderboard, Results, filter_matching_rows
from asd_pd_assets.study.benchmarks import SPEECH

_MIN_STRATUM_SIZE = 2 * MIN_CELL_COUNT


def build_speech(results: Results) -> Iterator[Block]:
    leaderboards = [leaderboard for leaderboard in results.main_leaderboards if leaderboard["task"]]
    if leaderboards:
        yield Heading(
            None,
            "Means over folds, then over seeds. The deviation between seeds is the ± that the benchmark "
            "publishes. It leaves out the choice of speakers, which the intervals cover.",
        )
    for leaderboard in leaderboards:
        yield _build_summary_table(leaderboard)
        yield _build_strata_table(leaderboard)
        yield _build_settings_table(leaderboard)
        yield _build_contrasts_table(leaderboard)
    if notice := describe_missing_explanations(leaderboards, "attention"):
        yield Heading(None, notice)
    if charts := list(filter(None, map(_build_attention_chart, results.get_leaderboards(SPEECH)))):
        yield Heading(
            "RECA-PD's attention", "The mean weight of each feature group. Attention is not a cause."
        )
        yield from charts


def _build_summary_table(leaderboard: Leaderboard) -> Table:
    rows = []
    for model in leaderboard.rows:
        summary = leaderboard.get_rows("speech_summary", model).filter(pl.col("stratified_by").is_null())
        metrics = summary.filter(level="recording").rows_by_key("metric", named=True, unique=True)
        row = {"Model": model["model"]} | get_interval_columns("AUC", metrics["auc"], "mean", "ci")
        row |= {"SD, seeds": metrics["auc"]["run_std"], "SD, folds": metrics["auc"]["fold_std"]}
        row |= get_interval_columns("AUC at like age", metrics["age_adjusted_auc"], "mean", "ci")
        for pooled_auc in summary.filter(metric="auc", pooling="probability").iter_rows(named=True):
            header = f"AUC by {pooled_auc['level'].replace('_', ', ')}"
            row |= get_interval_columns(header, pooled_auc, "mean", "ci")
        row |= get_interval_columns("F1", metrics["f1"], "mean", "ci")
        rows.append(row | {"F1 lost to threshold": metrics["f1_lost_to_threshold"]["mean"]})
    return Table(
        name=f"speech summary {leaderboard.name}",
        title=f"Summary: {leaderboard.title}",
        note="By recording, unless by speaker (with the number of sentences averaged). "
        "F1 lost is against the best threshold in hindsight, which no model could have known.",
        rows=rows,
    )


def _build_strata_table(leaderboard: Leaderboard) -> Table:
    strata = leaderboard.get_rows("speech_summary").filter(
        pl.col("stratified_by").is_not_null(),
        pl.col("metric").is_in(["auc", "f1"]),
        pl.col("speakers") >= _MIN_STRATUM_SIZE,
        level="recording",
    )
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for summary in strata.sort("model", maintain_order=True).iter_rows(named=True):
        model_name, stratum = summary["model"], summary["stratum"]
        row = rows.setdefault(
            (model_name, stratum),
            {"Model": model_name, "Stratum": stratum, "Speakers": format_rounded_count(summary["speakers"])},
        )
        row |= get_interval_columns(summary["metric"].upper(), summary, "mean", "ci")
    return Table(
        name=f"speech strata {leaderboard.name}",
        title=f"By corpus and by sex: {leaderboard.title}",
        note=f"Strata of fewer than {_MIN_STRATUM_SIZE} speakers are left out.",
        rows=list(rows.values()),
        is_collapsed=True,
    )


def _build_settings_table(leaderboard: Leaderboard) -> Table:
    """Return each model's AUC in each setting of the task. A task with one setting gives no rows."""
    task_leaderboards = [
        other
        for other in leaderboard.results.all_leaderboards
        if other.task_key == leaderboard.task_key and other.meets_minimum_count
    ]
    rows: dict[str, dict[str, Any]] = {}
    for task_leaderboard in task_leaderboards:
        for model in task_leaderboard.rows:
            row = rows.setdefault(model["model"], {"Model": model["model"]})
            row |= get_interval_columns(task_leaderboard["setting"], model, "auc")
    return Table(
        name=f"speech settings {leaderboard.name}",
        title=f"AUC in each setting: {leaderboard['task']}",
        rows=list(rows.values()) if len(task_leaderboards) > 1 else [],
        is_collapsed=True,
    )


def _build_contrasts_table(leaderboard: Leaderboard) -> Table:
    contrasts = filter_matching_rows(
        leaderboard.results["speech_contrasts"], leaderboard.primary_model, TASK_KEYS
    )
    return Table(
        name=f"speech contrasts {leaderboard.name}",
        title=f"Contrasts between settings: {leaderboard['task']}",
        note="Each interval stands alone: none allows for the number of contrasts.",
        rows=[
            {
                "Model": contrast["model"],
                "Contrast": format_identifier(contrast["contrast"]),
                "Settings": f"{contrast['setting']} minus {contrast['other_setting']}",
                **get_interval_columns("Difference in AUC", contrast, "difference", "ci"),
                "Outcome": contrast["outcome"],
            }
            for contrast in contrasts.filter(metric="auc").iter_rows(named=True)
        ],
        is_collapsed=True,
    )


def _build_attention_chart(leaderboard: Leaderboard) -> RowChart | None:
    class_means = (
        leaderboard.get_rows("attention")
        .group_by("feature_group", "label", "subject")
        .agg(pl.mean("attention"))
        .group_by("feature_group", "label")
        .agg(pl.mean("attention").round(6))
        .sort("feature_group", "label")
    )
    if class_means.is_empty():
        return None
    return RowChart(
        name=f"attention {leaderboard.name}",
        title=leaderboard.title,
        x=Axis.from_values("Mean attention", (0, *class_means["attention"])),
        marks=[
            Mark(f"{group}, {'patients' if label else 'controls'}", attention, colour=COLOURS[label])
            for group, label, attention in class_means.iter_rows()
        ],
        is_bar_chart=True,
    )
