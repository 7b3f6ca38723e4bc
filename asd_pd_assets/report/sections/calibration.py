"""The chart of a model's smooth calibration curve, over the distribution of its risks."""

import numpy as np
import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.report.blocks import COLOURS, DIAGONAL, LIGHT_GREY, Axis, Line, LineChart, create_band
from asd_pd_assets.report.results import Leaderboard

_MAX_BARS = 20
_MAX_BAR_HEIGHT = 0.2  # As a proportion of the plot's height.
_HALF_STEP = 0.005  # Half the step of `calibration_curves.risk`.


def merge_risks(points: pl.DataFrame, subject_count: int, min_step_count: int = 1) -> pl.DataFrame:
    """Merge adjacent `calibration_curves` rows until each has `min_step_count` rows and enough subjects."""
    indices, index, count, step_count = [], 0, 0.0, 0
    for share in points["share"]:
        indices.append(index)
        count, step_count = count + share * subject_count, step_count + 1
        if round(count, 3) >= MIN_CELL_COUNT and step_count >= min_step_count:
            index, count, step_count = index + 1, 0.0, 0
    # An incomplete last group joins the one before it.
    return points.group_by(group=pl.Series(indices).clip(0, max(index - 1, 0)), maintain_order=True).agg(
        (pl.col("risk", "observed", "ci_low", "ci_high") * pl.col("share")).sum() / pl.sum("share"),
        pl.sum("share"),
        lower=(pl.min("risk") - _HALF_STEP).clip(0),
        upper=(pl.max("risk") + _HALF_STEP).clip(0, 1),
    )


def build_calibration_chart(leaderboard: Leaderboard) -> LineChart | None:
    points = leaderboard.get_rows("calibration_curves", leaderboard.primary_model)
    if points.is_empty():
        return None
    name = f"calibration {leaderboard.name}"
    return build_curve_chart(
        points,
        leaderboard["people"],
        name,
        leaderboard.primary_model_title,
        leaderboard.results.confidence_label,
    )


def build_curve_chart(
    points: pl.DataFrame, subject_count: int, name: str, title: str, confidence_label: str
) -> LineChart:
    """Return the chart of `points`, one model's rows of `calibration_curves`."""
    curve = merge_risks(points, subject_count)
    bars = merge_risks(points, subject_count, points.height // _MAX_BARS)
    risks, observed, low, high = map(list, curve["risk", "observed", "ci_low", "ci_high"])
    limits = (0, *bars["upper"], *high)
    y_axis = Axis.from_values("Observed share positive", limits)
    densities = (bars["share"] / (bars["upper"] - bars["lower"])).to_numpy()
    heights = (densities / densities.max() * _MAX_BAR_HEIGHT * y_axis.high)[:, None] * np.array([0, 1, 1, 0])
    edges = bars.select("lower", "upper").to_numpy().repeat(2)
    return LineChart(
        name=name,
        title=title,
        x=Axis.from_values("Predicted risk", limits),
        y=y_axis,
        lines=[
            Line("smoothed", risks, observed, COLOURS[0], marker_indices=[0] if len(risks) == 1 else []),
            DIAGONAL,
        ],
        polygons=[
            Line("distribution of risks", edges.tolist(), heights.ravel().tolist(), LIGHT_GREY),
            create_band(f"{confidence_label} interval", risks, low, high),
        ],
    )
