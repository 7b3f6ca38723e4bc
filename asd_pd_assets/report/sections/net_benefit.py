"""The Net benefit section: each primary model's decisions at the deployment prevalence."""

from collections.abc import Iterator

import polars as pl

from asd_pd_assets.report.blocks import (
    COLOURS,
    DARK_GREY,
    GREY,
    Axis,
    Block,
    Heading,
    Line,
    LineChart,
    Table,
    create_band,
    get_interval_columns,
)
from asd_pd_assets.report.formatting import format_model_name
from asd_pd_assets.report.results import Leaderboard, Results
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

_POPULATION_SIZE = 1000
# The table's thresholds have these multiples of the prevalence's odds.
_ODDS_RATIOS = (0.25, 0.5, 1, 2, 5)


def build_net_benefit(results: Results) -> Iterator[Block]:
    curves = [
        (
            leaderboard,
            points.with_columns(
                pl.col("net_benefit", "ci_low", "ci_high", "net_benefit_all") * _POPULATION_SIZE
            ),
        )
        for leaderboard in results.main_leaderboards
        if (points := leaderboard.get_rows("net_benefit", leaderboard.primary_model)).height
    ]
    if curves:
        yield Heading(
            None,
            "The model refers people at its frozen threshold, in a population with the stated prevalence. "
            "Sensitivity and specificity are assumed to carry over, which fails if cases there are milder. "
            "A threshold of 10% means that finding one case is worth nine needless referrals.",
        )
    yield from (_build_chart(*curve) for curve in curves)
    yield from (_build_table(*curve) for curve in curves)


def _format_percentage(proportion: float) -> str:
    return f"{100 * proportion:g}%"


def _describe_curve(leaderboard: Leaderboard, points: pl.DataFrame) -> str:
    thresholds = points.filter(pl.col("ci_low") > pl.col("net_benefit_all").clip(0))["threshold"]
    extent = "at no threshold"
    if len(thresholds):
        extent = (
            f"at thresholds from {_format_percentage(thresholds[0])} to {_format_percentage(thresholds[-1])}"
        )
    text = (
        f"Its {leaderboard.results.confidence_label} interval lies above both referring everyone and "
        f"referring nobody {extent}."
    )
    benchmark = leaderboard.benchmark.name
    if points["prevalence"][0] == EvaluationSettings().get_prevalence(benchmark):
        text += f" The prevalence is the placeholder: set evaluation.{benchmark}_prevalence."
    return text


def _format_title(leaderboard: Leaderboard, points: pl.DataFrame) -> str:
    return f"{leaderboard.primary_model_title}, at {_format_percentage(points['prevalence'][0])} prevalence"


def _build_chart(leaderboard: Leaderboard, points: pl.DataFrame) -> LineChart:
    prevalence = points["prevalence"][0]
    last_threshold = max([2 * prevalence, *points.filter(pl.col("ci_high") > 0)["threshold"]])
    x_axis = Axis.from_values("Risk at which one would refer (%)", (0, min(100 * last_threshold, 100)))
    max_benefit = _POPULATION_SIZE * prevalence
    visible_points = points.filter(100 * pl.col("threshold") <= x_axis.high + 1e-9)
    x, benefit, low, high, refer_all = map(
        list,
        visible_points.select(
            100 * pl.col("threshold"), "net_benefit", "ci_low", "ci_high", "net_benefit_all"
        ),
    )
    return LineChart(
        name=f"net benefit {leaderboard.name}",
        title=_format_title(leaderboard, points),
        note=_describe_curve(leaderboard, points),
        x=x_axis,
        y=Axis.from_values(f"Net benefit per {_POPULATION_SIZE:,} people", (-0.1 * max_benefit, max_benefit)),
        lines=[
            Line(format_model_name(leaderboard.primary_model), x, benefit, COLOURS[0]),
            Line("refer everyone", x, refer_all, GREY),
            Line("refer nobody", (0, x_axis.high), (0, 0), DARK_GREY, is_dashed=True),
        ],
        polygons=[create_band(f"{leaderboard.results.confidence_label} interval", x, low, high)],
    )


def _build_table(leaderboard: Leaderboard, points: pl.DataFrame) -> Table:
    prevalence = points["prevalence"][0]
    targets = (ratio * prevalence / (ratio * prevalence + 1 - prevalence) for ratio in _ODDS_RATIOS)
    indices = sorted({(points["threshold"] - target).abs().arg_min() or 0 for target in targets})
    return Table(
        name=f"net benefit by threshold {leaderboard.name}",
        title=f"Net benefit per {_POPULATION_SIZE:,} people, {_format_title(leaderboard, points)}",
        note=_describe_curve(leaderboard, points),
        rows=[
            {
                "Threshold": _format_percentage(row["threshold"]),
                **get_interval_columns("Model", row, "net_benefit", "ci"),
                "Refer everyone": row["net_benefit_all"],
            }
            for row in points[indices].to_dicts()
        ],
        decimals=1,
    )
