"""The finding on calibration, which rests on O/E, the calibration slope and the ICI."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from asd_pd_assets.report.finding import Finding, format_primary_models, list_scopes
from asd_pd_assets.report.formatting import format_estimate
from asd_pd_assets.report.results import Leaderboard


class _Criterion(NamedTuple):
    """A metric is reported if its interval excludes `ideal` and its value lies outside `tolerated`."""

    ideal: float
    tolerated: tuple[float, float]
    if_lower: str
    if_higher: str


_CRITERIA = {
    "observed_expected": _Criterion(1, (0.9, 1 / 0.9), "too high, with O/E", "too low, with O/E"),
    "calibration_slope": _Criterion(1, (0.8, 1 / 0.8), "too extreme, with slope", "too moderate, with slope"),
    "ici": _Criterion(0, (0, 0.05), "", "off on average by an ICI of"),
}


def describe_miscalibration(metrics: pl.DataFrame) -> list[str]:
    """Return a phrase about the risks for each criterion that one model's `metrics` rows fail."""
    rows = metrics.drop_nulls("value").rows_by_key("metric", named=True, unique=True)
    phrases = []
    for name, (ideal, (low, high), if_lower, if_higher) in _CRITERIA.items():
        row = rows.get(name)
        if row and not low <= row["value"] <= high and not row["ci_low"] <= ideal <= row["ci_high"]:
            label = if_lower if row["value"] < ideal else if_higher
            phrases.append(f"{label} {format_estimate(row, 'value', 'ci')}")
    return phrases


def check_calibration(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    for leaderboard in leaderboards:
        model = leaderboard.primary_model
        if phrases := describe_miscalibration(leaderboard.get_rows("metrics", model)):
            sentence = (
                f"Scores should not be read as probabilities for {format_primary_models(leaderboard)}. "
                f"They are {'; '.join(phrases)}."
            )
            for row in leaderboard.get_rows("recalibration", model).iter_rows(named=True):
                if row["ici_after"] < row["ici_before"]:
                    sentence += (
                        f" Recalibration would take the ICI from {row['ici_before']:.2f} to "
                        f"{row['ici_after']:.2f}."
                    )
            yield Finding("calibration", "warning", sentence, list_scopes(leaderboard))
