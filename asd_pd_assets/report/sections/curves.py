"""The Curves section: ROC curves, calibration curves, reliability diagrams and decision curves."""

from collections.abc import Callable, Iterator
from itertools import cycle

import numpy as np
import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.evaluation.bootstrap import MODEL_COLUMNS
from asd_pd_assets.evaluation.roc_bands import compute_roc_band
from asd_pd_assets.report.blocks import (
    COLOURS,
    DARK_GREY,
    DIAGONAL,
    GREY,
    Axis,
    Block,
    Heading,
    Line,
    LineChart,
    create_band,
    create_unit_axis,
)
from asd_pd_assets.report.formatting import Row, format_estimate, format_model_name
from asd_pd_assets.report.protocol import is_nested
from asd_pd_assets.report.results import (
    LEADERBOARD_TABLES,
    MODEL_KEYS,
    Leaderboard,
    Results,
    filter_matching_rows,
    get_model_key,
    partition_rows,
)
from asd_pd_assets.report.sections.calibration import build_calibration_chart
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

SECTION_TABLES = (
    *LEADERBOARD_TABLES,
    *("predictions", "roc_curves", "calibration_curves", "calibration_bins", "decision_curves"),
)


def _get_colour(leaderboard: Leaderboard, model: Row) -> str:
    # Colours depend on all trained families, not on the featured ones, so they are stable across cohorts.
    families = sorted({row["model"] for row in leaderboard.trained_models})
    return dict(zip(families, cycle(COLOURS))).get(model["model"], DARK_GREY)


def build_model_lines(
    leaderboard: Leaderboard,
    points: pl.DataFrame,
    x_column: str,
    y_column: str,
    *,
    with_markers: bool = False,
    featured_only: bool = False,
    format_label: Callable[[Row], str] = format_model_name,
) -> list[Line]:
    """Return a labelled line per featured model in `points`, then a light grey line per other model."""
    points_by_model = partition_rows(points, MODEL_KEYS)
    lines = []
    for model in leaderboard.featured_models:
        if (rows := points_by_model.pop(get_model_key(model), None)) is not None:
            lines.append(
                Line(
                    format_label(model),
                    rows[x_column].to_list(),
                    rows[y_column].to_list(),
                    colour=_get_colour(leaderboard, model),
                    is_dashed=model["control"],
                    marker_indices=range(rows.height if with_markers else 0),
                )
            )
    if not featured_only:
        for rows in points_by_model.values():
            lines.append(Line(None, rows[x_column].to_list(), rows[y_column].to_list()))
    return lines


def build_curves(results: Results) -> Iterator[Block]:
    leaderboards = results.ranked_leaderboards
    roc_text = (
        f"Faint lines are any other models. AUCs have {results.confidence_label} intervals, and the band is "
        "such an interval for sensitivity at each specificity."
    )
    if any(leaderboard["protocol"] for leaderboard in leaderboards) and is_nested(results):
        roc_text += " Screening curves are means over the outer folds."
    if any(leaderboard["task"] for leaderboard in leaderboards):
        roc_text += " Speech curves are means over folds and seeds."
    headings = {
        _build_roc_chart: Heading("ROC curves", roc_text),
        build_calibration_chart: Heading(
            "Calibration",
            f"A calibrated model follows the diagonal. The band is a {results.confidence_label} interval at "
            "each risk, and the grey bars show where people's risks lie. Each point and bar stands for at "
            f"least {MIN_CELL_COUNT} people.",
        ),
        _build_reliability_chart: Heading(
            "Reliability",
            f"The same in ten bins, for several models. Bins under {MIN_CELL_COUNT} people are left out.",
        ),
        _build_decision_chart: Heading(
            "Decision curves",
            "A model is worth using at the risks where it lies above both referring everyone and referring "
            "nobody (0). Net benefit holds at the test set's prevalence, which may not be a population's.",
        ),
    }
    for build_chart, heading in headings.items():
        # A band shows one model, so every import has its own calibration chart.
        selected = results.main_leaderboards if build_chart is build_calibration_chart else leaderboards
        if charts := list(filter(None, map(build_chart, selected))):
            yield heading
            yield from charts


def _build_roc_chart(leaderboard: Leaderboard) -> LineChart | None:
    points = leaderboard.get_rows("roc_curves")
    origins = points.filter(false_positive_rate=0).with_columns(sensitivity=0.0)
    lines = build_model_lines(
        leaderboard,
        pl.concat([origins, points]),
        "false_positive_rate",
        "sensitivity",
        format_label=lambda model: f"{format_model_name(model)}: AUC {format_estimate(model, 'auc')}",
    )
    if not lines:
        return None
    return LineChart(
        name=f"roc {leaderboard.name}",
        title=leaderboard.title,
        x=create_unit_axis("1 - specificity"),
        y=create_unit_axis("Sensitivity"),
        lines=[*lines, DIAGONAL],
        polygons=_build_roc_bands(leaderboard),
    )


def _build_roc_bands(leaderboard: Leaderboard) -> list[Line]:
    """Return the primary model's band, if it has a curve. `roc_curves` stores no intervals."""
    model, results = leaderboard.primary_model, leaderboard.results
    if (curve := leaderboard.get_rows("roc_curves", model)).is_empty():
        return []
    # `get_rows` would index, and so copy, the largest table.
    rows = filter_matching_rows(results["predictions"], {**model, "split": "test"}, (*MODEL_COLUMNS, "split"))
    settings = EvaluationSettings(
        **{
            key: results.get_setting(f"evaluation.{key}")
            for key in ("bootstrap_samples", "confidence", "seed")
        }
    )
    band = compute_roc_band(rows, settings)
    # The band has fewer points than the curve, whose steps it must still contain.
    low, high = (
        np.interp(curve["false_positive_rate"], band["false_positive_rate"], band[bound])
        for bound in ("ci_low", "ci_high")
    )
    sensitivity = curve["sensitivity"].to_numpy()
    points = curve.with_columns(ci_low=np.minimum(low, sensitivity), ci_high=np.maximum(high, sensitivity))
    return [_create_primary_band(leaderboard, points, "false_positive_rate")]


def _create_primary_band(leaderboard: Leaderboard, points: pl.DataFrame, x_column: str) -> Line:
    model = leaderboard.primary_model
    label = f"{leaderboard.results.confidence_label} interval, {format_model_name(model)}"
    return create_band(
        label, points[x_column], points["ci_low"], points["ci_high"], _get_colour(leaderboard, model)
    )


def _build_reliability_chart(leaderboard: Leaderboard) -> LineChart | None:
    bins = leaderboard.get_rows("calibration_bins").filter(
        pl.col("people") >= MIN_CELL_COUNT, kind="probability"
    )
    lines = build_model_lines(
        leaderboard, bins, "expected", "observed", with_markers=True, featured_only=True
    )
    if not lines:
        return None
    return LineChart(
        name=f"reliability {leaderboard.name}",
        title=leaderboard.title,
        x=create_unit_axis("Predicted probability"),
        y=create_unit_axis("Share positive"),
        lines=[*lines, DIAGONAL],
    )


def _build_decision_chart(leaderboard: Leaderboard) -> LineChart:
    points = leaderboard.get_rows("decision_curves")
    lines = build_model_lines(leaderboard, points, "threshold", "net_benefit", featured_only=True)
    primary_points = leaderboard.get_rows("decision_curves", leaderboard.primary_model)
    refer_all_line = Line(
        "refer everyone",
        primary_points["threshold"].to_list(),
        primary_points["net_benefit_all"].to_list(),
        GREY,
    )
    return LineChart(
        name=f"decision curve {leaderboard.name}",
        title=leaderboard.title,
        x=create_unit_axis("Risk at which one would refer"),
        y=Axis.from_values(
            "Net benefit", (-0.02, *primary_points["ci_high"], *(max(line.y) for line in lines))
        ),
        lines=[*lines, refer_all_line, Line(None, (0, 1), (0, 0), GREY)],
        polygons=[_create_primary_band(leaderboard, primary_points, "threshold")],
    )
