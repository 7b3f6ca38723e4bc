"""Forest plots and power curves, as matplotlib figures. Group names are never parsed as mathtext."""

from collections.abc import Sequence
from io import BytesIO
from textwrap import shorten

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from asd_pd_assets.fairness.design import TARGET_POWER

# (color, marker). The colors are colorblind-safe, and the markers distinguish verdicts in grayscale.
_VERDICT_STYLES = {
    "equivalent": ("#0072B2", "o"),
    "not_equivalent": ("#D55E00", "s"),
    "inconclusive": ("#666666", "D"),
    None: ("#000000", "."),
}
_MARGIN_COLOR = "#DCEBF5"
_NUMBER_FORMATTER = FuncFormatter(lambda value, _: f"{value:,g}")
_MODEL_COLUMNS = ("cohort", "task", "setting", "model", "variant")


def render_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _find_varying_columns(frame: pl.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if name in frame.columns and frame[name].n_unique() > 1]


def _format_label(values: Sequence[object]) -> str:
    return ", ".join(shorten(str(value), 48, placeholder="...") for value in values if value is not None)


def forest_plot(verdicts: pl.DataFrame) -> Figure:
    """Plot each contrast's estimate and 90% interval, with one panel per metric and the margin shaded.

    Args:
        verdicts: Rows of `Audit.verdicts` or of the table `fairness_verdicts`. Every row with a subgroup is
            drawn, so filter them first.

    Returns:
        A figure that is not attached to pyplot.
    """
    verdicts = verdicts.filter(pl.col("subgroup").is_not_null())
    key_columns = [*_find_varying_columns(verdicts, _MODEL_COLUMNS), "attribute", "subgroup", "reference"]
    y_by_key = {key: y for y, key in enumerate(dict.fromkeys(verdicts.select(key_columns).iter_rows()))}
    panel_frames = verdicts.partition_by("metric")
    figure = Figure(
        figsize=(3.5 + 2.6 * max(len(panel_frames), 1), 1.6 + 0.27 * len(y_by_key)), layout="constrained"
    )
    if not panel_frames:
        figure.text(0.5, 0.5, "No groups could be compared.", ha="center")
        return figure
    panels = figure.subplots(1, len(panel_frames), sharey=True, squeeze=False)[0]
    for panel, rows in zip(panels, panel_frames, strict=True):
        _draw_forest_panel(panel, rows, [y_by_key[key] for key in rows.select(key_columns).iter_rows()])
    labels = [
        f"{_format_label([*model, subgroup])} vs {_format_label([reference])}"
        for *model, _, subgroup, reference in y_by_key
    ]
    panels[0].set_yticks(range(len(y_by_key)), labels, parse_math=False, fontsize=8)
    panels[0].set_ylim(len(y_by_key) - 0.5, -0.5)
    handles = [
        Line2D([], [], color=color, marker=marker, label=verdict.replace("_", " "))
        for verdict, (color, marker) in _VERDICT_STYLES.items()
        if verdict
    ]
    margin_label = "placeholder margin" if verdicts["placeholder_margin"].any() else "margin"
    handles.append(Line2D([], [], color=_MARGIN_COLOR, linewidth=9, label=margin_label))
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    return figure


def _select_log_ticks(x_max: float) -> tuple[float, ...]:
    """Return the ticks of a logarithmic axis from 1 / `x_max` to `x_max`."""
    if x_max > 8:
        return 0.1, 0.3, 1, 3, 10
    if x_max > 3:
        return 0.25, 0.5, 1, 2, 4
    return (0.5, 0.8, 1, 1.25, 2) if x_max > 1.25 else (0.9, 1, 1.1)


def _draw_forest_panel(panel: Axes, rows: pl.DataFrame, y_positions: Sequence[int]) -> None:
    first_row = rows.row(0, named=True)
    bounds = rows.select("ci_low", "ci_high", "margin_low", "margin_high").to_numpy().astype(float)
    if first_row["contrast"] == "difference":
        x_max = 1.1 * np.nanmax(np.abs(bounds), initial=0.05)
        x_min, null_value = -x_max, 0
    else:
        # Bounds are clipped, so that one very wide interval cannot make the margin too narrow to see.
        max_log_bound = np.nanmax(np.abs(np.log(np.clip(bounds, 0.1, 10))), initial=0.1)
        x_max = np.exp(1.15 * max_log_bound)
        x_min, null_value = 1 / x_max, 1
        panel.set_xscale("log")
        panel.set_xticks(_select_log_ticks(x_max))
        panel.minorticks_off()
    panel.xaxis.set_major_formatter(_NUMBER_FORMATTER)
    panel.set_xlim(x_min, x_max)
    if first_row["margin_low"] is not None:
        panel.axvspan(first_row["margin_low"], first_row["margin_high"], color=_MARGIN_COLOR, linewidth=0)
    panel.axvline(null_value, color="#999999", linewidth=0.8)
    for y, row in zip(y_positions, rows.iter_rows(named=True), strict=True):
        if row["verdict"] == "not_estimable":
            panel.text(null_value, y, "not estimable", ha="center", va="center", fontsize=7, style="italic")
            continue
        color, marker = _VERDICT_STYLES[row["verdict"]]
        x_values = np.clip([row["ci_low"], row["estimate"], row["ci_high"]], x_min, x_max)
        panel.plot(x_values, [y] * 3, color=color, marker=marker, markevery=[1], markersize=4)
    panel.set_title(first_row["metric"], fontsize=10)
    panel.set_xlabel(f"{first_row['contrast'].replace('_', ' ')}, 90% interval", fontsize=8)
    panel.tick_params(labelsize=8)


def power_plot(curves: pl.DataFrame) -> Figure:
    """Plot power against sample size, with one panel per metric and varied parameter.

    Args:
        curves: The result of `power_curves`, or rows of the table `fairness_power`. For the latter, a
            marker shows the observed sample size.

    Returns:
        A figure that is not attached to pyplot.
    """
    is_prospective = "varied" in curves.columns
    panel_frames = curves.partition_by(["metric", "varied"] if is_prospective else ["metric"])
    figure = Figure(figsize=(4.6 * max(len(panel_frames), 1), 4.4), layout="constrained")
    if not panel_frames:
        figure.text(0.5, 0.5, "No contrast has a power curve.", ha="center")
        return figure
    panels = figure.subplots(1, len(panel_frames), sharey=True, squeeze=False)[0]
    for panel, rows in zip(panels, panel_frames, strict=True):
        _draw_power_panel(panel, rows, rows["varied"][0] if is_prospective else None)
    panels[0].set_ylabel("power to show equivalence")
    if curves["placeholder_margin"].any():
        figure.supxlabel("The margin of 0.80 to 1.25 is a placeholder for a clinical choice.", fontsize=8)
    return figure


def _draw_power_panel(panel: Axes, rows: pl.DataFrame, varied_column: str | None) -> None:
    """Draw one curve per value of `varied_column`, or one per model and subgroup if it is None."""
    if varied_column:
        key_columns, title = [varied_column], varied_column.replace("_", " ")
    else:
        key_columns, title = [*_find_varying_columns(rows, (*_MODEL_COLUMNS, "attribute")), "subgroup"], None
    handles, labels = [], []
    for index, (key, curve) in enumerate(rows.partition_by(key_columns, as_dict=True).items()):
        curve = curve.sort("n")
        observed_indices = [] if varied_column else curve["observed"].arg_true().to_list()
        # The default color cycle repeats after 10 lines.
        line_style = ("-", "--", ":")[index // 10 % 3]
        handles += panel.plot(
            curve["n"], curve["power"], linestyle=line_style, marker="o", markevery=observed_indices
        )
        labels.append(_format_label(key))
    legend = panel.legend(handles, labels, title=title, fontsize=7, title_fontsize=8, loc="lower right")
    for text in legend.get_texts():
        text.set_parse_math(False)
    panel.axhline(TARGET_POWER, color="#999999", linewidth=0.8, linestyle="--")
    panel.set(xscale="log", ylim=(-0.02, 1.02), xlabel="people tested", title=rows["metric"][0])
    panel.xaxis.set(
        major_locator=LogLocator(), major_formatter=_NUMBER_FORMATTER, minor_formatter=NullFormatter()
    )
