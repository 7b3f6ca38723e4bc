"""The Fairness section: verdicts, forest plots with the equivalence margin, and power curves."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.fairness.design import TARGET_POWER
from asd_pd_assets.fairness.overall import PLACEHOLDER_MARGIN_NOTICE
from asd_pd_assets.report.blocks import (
    COLOURS,
    GREY,
    Axis,
    Block,
    Heading,
    Line,
    LineChart,
    Mark,
    RowChart,
    Table,
    create_unit_axis,
    get_interval_columns,
)
from asd_pd_assets.report.formatting import (
    Row,
    format_all_quantifier,
    format_identifier,
    format_list,
    get_interval,
)
from asd_pd_assets.report.privacy import format_rounded_count, suppress_verdicts
from asd_pd_assets.report.results import Leaderboard, Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VERDICT_COLOURS = {"equivalent": COLOURS[0], "not_equivalent": COLOURS[1]}
_CONTRAST_KEYS = ("attribute", "subgroup", "metric")
_MAX_MARKS, _MAX_CURVES = 24, 4


def build_fairness(results: Results) -> Iterator[Block]:
    leaderboards = [
        leaderboard
        for leaderboard in results.main_leaderboards
        if leaderboard.get_rows("fairness_overall", leaderboard.primary_model).height
    ]
    if not leaderboards:
        return
    introduction = (
        "A group is equivalent to its reference only if the whole 90% interval lies inside the shaded "
        "margin, and not equivalent only if it is outside the margin at the 2.5% level. "
        "An inconclusive contrast shows neither fairness nor unfairness. Every contrast counts "
        "in the verdict, but one whose figures would reveal a count of people from 1 to "
        f"{MIN_CELL_COUNT - 1} is shown without them, and a group that small is not listed. "
    )
    if (results["fairness_verdicts"]["variance_inflation"] > 1).any():
        introduction += "Cross-validated intervals are widened, since the folds share training data. "
    if any(re.search(r"\bf[np]r\b", leaderboard.fairness_statement) for leaderboard in leaderboards):
        introduction += "The false negative and false positive rates are written fnr and fpr. "
    if results["fairness_overall"]["placeholder_margin"].any():
        introduction += PLACEHOLDER_MARGIN_NOTICE
    yield Heading(None, introduction)
    for leaderboard in leaderboards:
        yield from _iter_leaderboard_blocks(leaderboard)


def _iter_leaderboard_blocks(leaderboard: Leaderboard) -> Iterator[Block]:
    model = leaderboard.primary_model
    is_unreliable = bool(leaderboard.get_rows("fairness_overall", model)["unreliable"][0])
    yield Heading(
        leaderboard.primary_model_title + " (unreliable)" * is_unreliable,
        leaderboard.fairness_statement + _describe_other_verdicts(leaderboard),
        name=f"fairness verdict {leaderboard.name}",
    )
    verdicts = suppress_verdicts(leaderboard.get_rows("fairness_verdicts", model))
    verdicts = verdicts.filter("primary", "has_names")
    estimates = verdicts.filter("has_estimate")
    for rows in estimates.sort("metric", maintain_order=True).partition_by("metric"):
        yield _build_forest_chart(leaderboard, rows, verdicts.filter(metric=rows["metric"][0]).height)
    if power_chart := _build_power_chart(leaderboard, estimates):
        yield power_chart
    sorted_verdicts = verdicts.sort(~pl.col("has_verdict"), ~pl.col("has_estimate"), maintain_order=True)
    yield Table(
        name=f"fairness {leaderboard.name}",
        title=f"Primary contrasts: {leaderboard.title}",
        rows=[_build_contrast_row(row) for row in sorted_verdicts.iter_rows(named=True)],
        note="People needed are on top of those tested, for 80% power.",
        is_collapsed=estimates.height > 0,
        decimals=2,
    )


def _describe_other_verdicts(leaderboard: Leaderboard) -> str:
    """Return a sentence, with a leading space, on the overall verdicts of all trained models."""
    model_names = [row["model"] for row in leaderboard.trained_models]
    verdicts = leaderboard.get_rows("fairness_overall").filter(pl.col("model").is_in(model_names))["verdict"]
    counts = sorted(Counter(verdicts).items())
    if len(counts) > 1:
        clauses = (f"{format_identifier(verdict)} for {count}" for verdict, count in counts)
        return f" Among the models, the verdict is {format_list(clauses)}."
    return f" {format_all_quantifier(len(verdicts))} models have this verdict." if len(verdicts) > 1 else ""


def _build_contrast_row(row: Row) -> dict[str, object]:
    key_columns = {
        "Group": row["subgroup"],
        "Reference": row["reference"],
        "Attribute": row["attribute"],
        "Metric": row["metric"],
    }
    if not row["has_verdict"]:
        return key_columns | {"Verdict": f"hidden (<{MIN_CELL_COUNT})"}
    return key_columns | {
        "Verdict": format_identifier(row["verdict"] or ""),
        **get_interval_columns(format_identifier(row["contrast"]).capitalize(), row, "estimate", "ci"),
        "Power": row["power"],
        "Group size": format_rounded_count(row["people"]),
        "People needed": row["more_people"],
    }


def _build_forest_chart(leaderboard: Leaderboard, rows: pl.DataFrame, table_row_count: int) -> RowChart:
    """Return a chart of one metric's `rows`. The contrasts table lists `table_row_count` for that metric."""
    # Beyond `_MAX_MARKS` rows, disparities have priority, and then the largest groups.
    priority = pl.struct(pl.col("verdict") != "not_equivalent", -pl.col("people")).rank("ordinal")
    plotted_rows, first_row = rows.filter(priority <= _MAX_MARKS), rows.row(0, named=True)
    label = f"{format_identifier(first_row['contrast']).capitalize()}, 90% interval"
    is_difference = first_row["contrast"] == "difference"
    margin = None if first_row["margin_low"] is None else get_interval(first_row, "margin")
    bounds = [*plotted_rows["ci_low"], *plotted_rows["ci_high"], *(margin or ())]
    note = "Blue: equivalent. Orange: not equivalent, which needs the wider 95% interval. Grey: inconclusive."
    if omitted_count := table_row_count - plotted_rows.height:
        note += f" Not drawn: {omitted_count} more in the table."
    return RowChart(
        name=f"forest {first_row['metric']} {leaderboard.name}",
        title=f"{format_identifier(first_row['metric'])}: {leaderboard.title}",
        x=Axis.from_values(label, bounds) if is_difference else _create_ratio_axis(label, bounds),
        marks=[
            Mark(
                f"{row['subgroup']} vs {row['reference']}",
                row["estimate"],
                *get_interval(row, "ci"),
                colour=_VERDICT_COLOURS.get(row["verdict"], GREY),
            )
            for row in plotted_rows.iter_rows(named=True)
        ],
        reference=0 if is_difference else 1,
        band=margin,
        note=note,
        draw_figure=partial(_draw_fairness_figure, "forest_plot", plotted_rows),
    )


def _create_ratio_axis(label: str, ratios: list[float]) -> Axis:
    """Return a log axis from 1/limit to limit: the first of 2 and 4 that spans `ratios`, or else 8."""
    limit = next((limit for limit in (2, 4) if all(1 / limit <= ratio <= limit for ratio in ratios)), 8)
    return Axis(label, 1 / limit, limit, (1 / limit, 1, limit), is_log=True)


def _build_power_chart(leaderboard: Leaderboard, estimates: pl.DataFrame) -> LineChart | None:
    largest_groups = estimates.sort("people", descending=True, maintain_order=True).head(_MAX_CURVES)
    points = (
        leaderboard.get_rows("fairness_power", leaderboard.primary_model)
        .join(largest_groups, _CONTRAST_KEYS, "semi", maintain_order="left")
        .with_columns(pl.col("power").round(2))
    )
    curves = points.sort("n", maintain_order=True).partition_by(_CONTRAST_KEYS)
    lines = [
        Line(
            f"{curve['subgroup'][0]}, {curve['metric'][0]}",
            curve["n"].to_list(),
            curve["power"].to_list(),
            colour,
            marker_indices=curve["observed"].arg_true().to_list(),
        )
        for curve, colour in zip(curves, COLOURS, strict=False)
    ]
    if not lines:
        return None
    low, high = min(line.x[0] for line in lines), max(line.x[-1] for line in lines)
    ticks = [10**exponent for exponent in range(9) if low <= 10**exponent <= high]
    return LineChart(
        name=f"power {leaderboard.name}",
        title=f"Power to show equivalence: {leaderboard.title}",
        x=Axis("People tested", low, high, ticks, is_log=True),
        y=create_unit_axis("Power"),
        lines=[*lines, Line(None, (low, high), (TARGET_POWER, TARGET_POWER), GREY, is_dashed=True)],
        note="For the largest groups, were there no true difference. Dots mark today's size.",
        draw_figure=partial(_draw_fairness_figure, "power_plot", points),
    )


def _draw_fairness_figure(function_name: str, rows: pl.DataFrame) -> Figure:
    # Imported here because it loads matplotlib, which only the export needs.
    from asd_pd_assets.fairness import figures

    return getattr(figures, function_name)(rows)
