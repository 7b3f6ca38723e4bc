"""The Leaderboards section: rankings, operating points, paired differences and untrained models."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from asd_pd_assets.lake.tables.screening_models import SELECTION_METRICS
from asd_pd_assets.report.blocks import (
    COLOURS,
    GREY,
    Axis,
    Block,
    DefinitionList,
    Heading,
    Mark,
    RowChart,
    Table,
    get_interval_columns,
)
from asd_pd_assets.report.formatting import (
    METRIC_NAMES,
    Row,
    format_estimate,
    format_list,
    format_metric_header,
    format_model_name,
    get_interval,
    select_headline_metrics,
)
from asd_pd_assets.report.protocol import describe_threshold, describe_threshold_rule, format_test_subjects
from asd_pd_assets.report.results import MODEL_KEYS, Leaderboard, Results, get_model_key
from asd_pd_assets.study.benchmarks import BENCHMARKS

# Replaces the reason of a failed model, because an exception message may quote a record.
_FAILURE_REASON = "The table `models` holds the error."


def build_leaderboards(results: Results) -> Iterator[Block]:
    if results.ranked_leaderboards:
        yield Heading(
            None,
            f"Results on test people, with {results.confidence_label} intervals. A model “could be the best” "
            "unless another is shown to be better, allowing for their number. A model that is truly the best "
            f"keeps that mark in about {results.confidence_label} of studies; the mark does not show that "
            "models are equal. Controls are baselines that a useful model must beat. Lower is better for log "
            "loss, the Brier score, the integrated calibration index (ICI), the expected calibration error "
            "(ECE) and the Heuristic Aggregate Penalty (HAP). O/E is ideally 1.",
        )
    for benchmark in BENCHMARKS.values():
        if leaderboards := [entry for entry in results.ranked_leaderboards if entry.benchmark is benchmark]:
            yield Heading(benchmark.title)
            yield from (
                _build_ranking_chart(leaderboard) for leaderboard in leaderboards if len(leaderboard.rows) > 1
            )
            for leaderboard in leaderboards:
                if recommendation := leaderboard.recommendation:
                    yield _build_recommendation(leaderboard, recommendation)
                yield _build_leaderboard_table(leaderboard)
                # Imports have thresholds of their makers' choice, so F1 alone compares them poorly.
                other_metrics = ["auc", "log_loss"] * leaderboard.is_shared
                # Beating a control by log loss requires a higher AUC too.
                other_metrics += ["auc"] * bool(
                    leaderboard.controls and leaderboard["ranked_by"] == "log_loss"
                )
                for metric in dict.fromkeys((leaderboard["ranked_by"], *other_metrics)):
                    yield _build_comparisons_table(leaderboard, metric)
                yield _build_operating_points_table(leaderboard)
                yield _build_calibration_table(leaderboard)
    yield _build_untrained_models_table(results["models"])


def _build_ranking_chart(leaderboard: Leaderboard) -> RowChart:
    metric = leaderboard["ranked_by"]
    marks = []
    for row in leaderboard.rows:
        if row[metric] is not None:
            colour = (
                GREY if row["control"] else COLOURS[1] if row is leaderboard.primary_model else COLOURS[0]
            )
            marks.append(Mark(format_model_name(row), row[metric], *get_interval(row, metric), colour))
    reference, reference_note = {
        "f1": (leaderboard["f1_all_positive"], "Dashed: calling everyone positive."),
        "auc": (0.5, "Dashed: chance."),
        "log_loss": (None, "Lower is better."),
    }[metric]
    role = "recommended" if leaderboard.recommendation else "leading model"
    bounds = (bound for mark in marks for bound in (mark.low, mark.high))
    return RowChart(
        name=f"ranking {leaderboard.name}",
        title=leaderboard.title,
        x=Axis.from_values(format_metric_header(metric), bounds),
        marks=marks,
        reference=reference,
        note=f"Orange: {role}. {'Grey: controls. ' * bool(leaderboard.controls)}{reference_note}",
    )


def _build_recommendation(leaderboard: Leaderboard, recommendation: Row) -> DefinitionList:
    estimates = (
        f"{METRIC_NAMES[name]} {format_estimate(recommendation, f'selection_{name}')}"
        for name in SELECTION_METRICS
    )
    return DefinitionList(
        name=f"recommendation {leaderboard.name}",
        title=f"Recommended for {leaderboard.primary_model_title}",
        entries={
            "Reason": recommendation["reason"],
            "Threshold": describe_threshold(leaderboard),
            "Performance to expect": f"With the choice of model included: {format_list(estimates)}.",
        },
    )


def _format_standing(leaderboard: Leaderboard, row: Row) -> str | None:
    conditions = {
        "recommended": leaderboard.recommendation and row is leaderboard.primary_model,
        "leads on validation rows": leaderboard.speech_selection and row is leaderboard.primary_model,
        "control": row["control"],
        "could be the best": row["tied_with_best"] and len(leaderboard.rows) > 1,
        "F1 no better than all positive": not row["control"]
        and (row["f1"] or 0) <= row["f1_all_positive"] + 1e-9,
    }
    return ", ".join(label for label, is_met in conditions.items() if is_met) or None


def _get_leaderboard_columns(model: Row, metrics: Iterable[str]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for metric in metrics:
        columns |= get_interval_columns(format_metric_header(metric), model, metric)
    return columns


def _build_leaderboard_table(leaderboard: Leaderboard) -> Table:
    metric = leaderboard["ranked_by"]
    sentences = [f"{format_test_subjects(leaderboard)}, ranked by {METRIC_NAMES[metric]}."]
    if leaderboard["protocol"]:
        sentences.append(f"Each model's threshold was {describe_threshold_rule(leaderboard.results)}.")
    sentences.append(f"Calling everyone positive scores F1 {leaderboard['f1_all_positive']:.3f}.")
    if leaderboard["unreliable"]:
        sentences.append(f"Unreliable: {leaderboard.unreliable_reason}")
    for note in dict.fromkeys(filter(None, (model["note"] for model in leaderboard.rows))):
        sentences.append(
            f"{format_list(row['model'] for row in leaderboard.rows if row['note'] == note)}: {note}"
        )
    metrics = dict.fromkeys((*select_headline_metrics(leaderboard["protocol"]), metric))
    return Table(
        name=f"leaderboard {leaderboard.name}",
        title=f"Leaderboard: {leaderboard.title}" + " (unreliable)" * leaderboard["unreliable"],
        note=" ".join(sentences),
        rows=[
            {"Model": format_model_name(model), "Rank": model["rank"]}
            | _get_leaderboard_columns(model, metrics)
            | {"Standing": _format_standing(leaderboard, model)}
            for model in leaderboard.rows
        ],
    )


def _build_metric_rows(leaderboard: Leaderboard, headers: dict[str, str]) -> list[dict[str, Any]]:
    """Return a row per model, with the values in `metrics` of the keys of `headers`."""
    metrics = leaderboard.get_rows("metrics").rows_by_key([*MODEL_KEYS, "metric"], named=True, unique=True)
    rows = []
    for model in leaderboard.rows:
        row = {"Model": format_model_name(model)}
        for metric, header in headers.items():
            row |= get_interval_columns(header, metrics[*get_model_key(model), metric], "value", "ci")
        rows.append(row)
    return rows


def _build_operating_points_table(leaderboard: Leaderboard) -> Table:
    sensitivity = leaderboard.results.get_setting("evaluation.sensitivity")
    prevalence = leaderboard.results.get_setting(f"evaluation.{leaderboard.benchmark.name}_prevalence")
    headers = {
        "specificity_at_sensitivity": f"Specificity at {100 * sensitivity:g}% sensitivity",
        "ppv_at_prevalence": f"PPV at {100 * prevalence:g}% prevalence",
        "npv_at_prevalence": f"NPV at {100 * prevalence:g}% prevalence",
        "average_precision": "Average precision",
    }
    rows = _build_metric_rows(leaderboard, headers)
    for row, model in zip(rows, leaderboard.rows, strict=True):
        row["Threshold"] = leaderboard.get_rows("models", model)["threshold"][0]
        row |= _get_leaderboard_columns(model, ("robustness", "hap"))
    return Table(
        name=f"operating points {leaderboard.name}",
        title=f"Operating points: {leaderboard.title}",
        rows=rows,
        is_collapsed=True,
    )


def _build_calibration_table(leaderboard: Leaderboard) -> Table:
    headers = {
        "observed_expected": "O/E",
        "calibration_slope": "Slope",
        "calibration_intercept": "Intercept",
        "ici": "ICI",
        "ece": "ECE",
        "brier": "Brier",
        "mc_dropout_std": "Dropout deviation",
    }
    rows = _build_metric_rows(leaderboard, headers)
    recalibrations = leaderboard.get_rows("recalibration").rows_by_key(MODEL_KEYS, named=True, unique=True)
    for row, model in zip(rows, leaderboard.rows, strict=True):
        if recalibration := recalibrations.get(get_model_key(model)):
            row |= get_interval_columns("ICI, recalibrated", recalibration, "ici_after")
    note = (
        "A calibrated model has an O/E and a slope of 1, and an intercept and an ICI of 0. "
        "A model that separates the classes completely has no slope."
    )
    if recalibrations:
        note += " Recalibration is fitted on validation rows only."
    return Table(
        name=f"calibration metrics {leaderboard.name}",
        title=f"Calibration: {leaderboard.title}",
        note=note,
        rows=rows if any(row["Brier"] is not None for row in rows) else [],
        is_collapsed=True,
    )


def _build_comparisons_table(leaderboard: Leaderboard, metric: str) -> Table:
    comparisons = (
        leaderboard.get_rows("comparisons").filter(metric=metric).rows_by_key(MODEL_KEYS, named=True)
    )
    rows, outcome_columns = [], {}
    for model in leaderboard.rows:
        row = {"Model": format_model_name(model)}
        for comparison in comparisons.get(get_model_key(model), []):
            comparator = {"best": "the best", "comparator": "another model"}.get(
                comparison["against"], comparison["other_model"]
            )
            row |= get_interval_columns(f"Minus {comparator}", comparison, "difference", "ci")
            row[f"Against {comparator}"] = comparison["outcome"]
            outcome_columns[f"Minus {comparator}"] = f"Against {comparator}"
        rows.append(row)
    return Table(
        name=leaderboard.get_comparisons_name(metric),
        title=f"Paired differences in {METRIC_NAMES[metric]}: {leaderboard.title}",
        note="The intervals allow for the number of models, and so for having picked the best. A model that "
        "ties with the best may still lose to another whose errors are more like its own."
        + " Beating a control requires a better AUC too."
        * bool(metric == "log_loss" and leaderboard.controls),
        rows=rows if comparisons else [],
        is_collapsed=not leaderboard.is_shared,
        outcome_columns=outcome_columns,
    )


def _build_untrained_models_table(models: pl.DataFrame) -> Table:
    untrained = models.filter(pl.col("status") != "ok").select("benchmark", "model", "status", "reason")
    return Table(
        name="models not trained",
        title="Models that were not trained",
        rows=[
            {
                "Model": model_name,
                "Benchmark": benchmark_name,
                "Status": status,
                "Reason": _FAILURE_REASON if status == "failed" else reason,
            }
            for benchmark_name, model_name, status, reason in untrained.unique(maintain_order=True).rows()
        ],
    )
