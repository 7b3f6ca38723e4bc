"""The sections on screening models: Importance, Robustness and HAP sensitivity."""

from collections.abc import Iterator

import polars as pl

from asd_pd_assets.report.blocks import Axis, Block, Heading, LineChart, Mark, RowChart
from asd_pd_assets.report.explanation_findings import describe_missing_explanations
from asd_pd_assets.report.names import format_feature_names
from asd_pd_assets.report.results import MODEL_KEYS, Leaderboard, Results
from asd_pd_assets.report.sections.curves import build_model_lines
from asd_pd_assets.study.benchmarks import SCREENING

_MAX_FEATURES = 12
_IMPORTANCE_HEADINGS = {
    "shapley": Heading(
        "By Shapley values",
        "Each feature's share of importance, as a mean over the trained models. "
        "It shows what the models use, not what causes the condition.",
    ),
    "paper": Heading("By each family's own method", "The consensus as ASD-Bench forms it."),
}
_PERTURBATION_LABELS = {
    "flip": "Share of values flipped",
    "noise": "Deviation of added noise",
    "removal": "Top features removed",
}


def _find_leaderboards_with_rows(results: Results, table_name: str) -> list[Leaderboard]:
    leaderboards = results.get_leaderboards(SCREENING)
    return [leaderboard for leaderboard in leaderboards if leaderboard.get_rows(table_name).height]


def build_importance(results: Results) -> Iterator[Block]:
    if notice := describe_missing_explanations(results.get_leaderboards(SCREENING), "importance"):
        yield Heading(None, notice)
    leaderboards = _find_leaderboards_with_rows(results, "importance_consensus")
    if not leaderboards:
        return
    if len(leaderboards) > 1 and "A1" in results.get_setting("screening.features"):
        yield Heading(None, "Items are different questions on each cohort's form.")
    axis = Axis.from_values("Share of importance", (0, *results["importance_consensus"]["importance"]))
    for kind, heading in _IMPORTANCE_HEADINGS.items():
        yield heading
        for leaderboard in leaderboards:
            rows = leaderboard.get_rows("importance_consensus").filter(kind=kind).sort("rank", "feature")
            yield RowChart(
                name=f"importance {kind} {leaderboard.name}",
                title=leaderboard.title,
                x=axis,
                marks=[
                    Mark(format_feature_names(feature), importance)
                    for feature, importance in rows.head(_MAX_FEATURES).select("feature", "importance").rows()
                ],
                is_bar_chart=True,
                note=f"The top {_MAX_FEATURES} of {rows.height}." if rows.height > _MAX_FEATURES else None,
            )


def build_robustness(results: Results) -> Iterator[Block]:
    if notice := describe_missing_explanations(results.get_leaderboards(SCREENING), "robustness"):
        yield Heading(None, notice)
    if results["robustness"].height:
        yield Heading(
            None,
            "Test accuracy as the inputs are disturbed. Read the height as well as the slope: a constant "
            "model loses nothing, and so has a robustness (R) of 1. Faint lines are the other models.",
        )
    for leaderboard in results.get_leaderboards(SCREENING):
        rows = leaderboard.get_rows("robustness")
        first_rows = rows.unique([*MODEL_KEYS, "perturbation"], keep="first", maintain_order=True)
        rows = pl.concat([first_rows.with_columns(level=0.0, accuracy="clean_accuracy"), rows])
        for perturbation, label in _PERTURBATION_LABELS.items():
            points = rows.filter(perturbation=perturbation)
            levels = points["level"].unique().sort().to_list()
            if len(levels) > 1:
                yield LineChart(
                    name=f"robustness {perturbation} {leaderboard.name}",
                    title=f"{leaderboard.title}: {perturbation}",
                    x=Axis(label, 0, levels[-1], levels),
                    y=Axis.from_values("Accuracy", rows["accuracy"]),
                    lines=build_model_lines(leaderboard, points, "level", "accuracy", with_markers=True),
                )


def build_hap_sensitivity(results: Results) -> Iterator[Block]:
    leaderboards = _find_leaderboards_with_rows(results, "hap_sensitivity")
    if not leaderboards:
        return
    false_negative_weight = results.get_setting("screening.hap.false_negative")
    variance_weight = results.get_setting("screening.hap.variance")
    yield Heading(
        None,
        f"The Heuristic Aggregate Penalty (HAP) counts a missed case as {false_negative_weight:g}, and "
        f"the variance between folds {variance_weight:g} times. These weights are a choice. Level lines mean "
        "that the ranking does not depend on it.",
    )
    for leaderboard in leaderboards:
        rows = leaderboard.get_rows("hap_sensitivity").filter(variance_weight=variance_weight)
        yield _build_rank_chart(leaderboard, rows, "false_negative_weight", "Cost of a missed case")
    for leaderboard in leaderboards:
        rows = leaderboard.get_rows("hap_sensitivity").filter(false_negative_weight=false_negative_weight)
        yield _build_rank_chart(leaderboard, rows, "variance_weight", "Weight of the variance")


def _build_rank_chart(
    leaderboard: Leaderboard, rows: pl.DataFrame, weight_column: str, x_label: str
) -> LineChart:
    weights, max_rank = rows[weight_column].unique().sort().to_list(), max(len(leaderboard.rows), 2)
    if weights[0] > 0:
        x_axis = Axis(x_label, weights[0], weights[-1], weights, is_log=True)
    else:
        x_axis = Axis.from_values(x_label, weights)
    points = rows.sort(weight_column, maintain_order=True)
    return LineChart(
        name=f"hap by {weight_column} {leaderboard.name}",
        title=leaderboard.title,
        x=x_axis,
        y=Axis("Rank by HAP", max_rank, 1, range(1, max_rank + 1, 1 + max_rank // 6)),
        lines=build_model_lines(leaderboard, points, weight_column, "rank", with_markers=True),
    )
