"""Rendering of charts as matplotlib figures for export. User-supplied text is never parsed as mathtext."""

from textwrap import fill
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asd_pd_assets.report.blocks import BAND_COLOUR, GREY, Axis, LineChart, Mark, RowChart
from asd_pd_assets.report.formatting import format_estimate

_LEGEND_WIDTH = 64  # In characters.


def draw_chart(chart: LineChart | RowChart) -> Figure:
    if chart.draw_figure:
        return chart.draw_figure()
    height = 4.6 if isinstance(chart, LineChart) else 1.2 + 0.22 * len(chart.marks)
    figure = Figure((4.8 if isinstance(chart, LineChart) else 5.6, height), layout="constrained")
    axes = figure.subplots()
    if isinstance(chart, LineChart):
        _draw_lines(axes, chart)
    else:
        _draw_marks(axes, chart)
    _configure_axis(axes, "x", chart.x)
    axes.set_title(chart.title, fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.minorticks_off()
    return figure


def _configure_axis(axes: Axes, axis_name: Literal["x", "y"], axis: Axis) -> None:
    axes.set(**{f"{axis_name}scale": "log" if axis.is_log else "linear", f"{axis_name}label": axis.label})
    getattr(axes, f"set_{axis_name}ticks")(axis.ticks, [f"{tick:,g}" for tick in axis.ticks])
    padding = 0 if axis.is_log else 0.02 * (axis.high - axis.low)
    axes.set(**{f"{axis_name}lim": (axis.low - padding, axis.high + padding)})


def _draw_lines(axes: Axes, chart: LineChart) -> None:
    handles: dict[str, Artist] = {}
    for polygon in chart.polygons:
        (patch,) = axes.fill(polygon.x, polygon.y, color=polygon.colour, linewidth=0)
        if polygon.label:
            handles[fill(polygon.label, _LEGEND_WIDTH)] = patch
    # In reverse order, so that the first line is on top.
    for line in reversed(chart.lines):
        (handle,) = axes.plot(
            line.x,
            line.y,
            color=line.colour,
            linestyle="--" if line.is_dashed else "-",
            linewidth=1.5 if line.label else 0.8,
            marker="o" if line.marker_indices else "",
            markersize=3,
            markevery=list(line.marker_indices),
        )
        if line.label:
            handles[fill(line.label, _LEGEND_WIDTH)] = handle
    legend = axes.figure.legend(
        [*handles.values()][::-1],
        [*handles][::-1],
        loc="outside lower center",
        ncols=2 if max(map(len, handles), default=0) <= _LEGEND_WIDTH // 2 else 1,
        frameon=False,
        fontsize=8,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    _configure_axis(axes, "y", chart.y)


def _draw_marks(axes: Axes, chart: RowChart) -> None:
    if chart.band:
        axes.axvspan(*chart.band, color=BAND_COLOUR, linewidth=0)
    if chart.reference is not None:
        axes.axvline(chart.reference, color=GREY, linestyle="--", linewidth=0.8)
    for index, mark in enumerate(chart.marks):
        if chart.is_bar_chart:
            axes.barh(index, mark.value, color=mark.colour)
        else:
            x_values = np.array([mark.low, mark.value, mark.high])
            axes.plot(x_values, [index] * 3, color=mark.colour, marker="o", markersize=4, markevery=[1])
    axes.set_yticks(range(len(chart.marks)), [fill(mark.label, 32) for mark in chart.marks], parse_math=False)
    axes.set_ylim(len(chart.marks) - 0.4, -0.6)
    if not chart.is_bar_chart:
        value_axis = axes.secondary_yaxis("right")
        value_axis.set_yticks(range(len(chart.marks)), [_format_mark(mark) for mark in chart.marks])
        value_axis.tick_params(labelsize=8, length=0)
        value_axis.spines["right"].set_visible(False)


def _format_mark(mark: Mark) -> str:
    return format_estimate({"value": mark.value, "value_low": mark.low, "value_high": mark.high}, "value")
