"""The record type of a finding: one plain-language statement about the results."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from asd_pd_assets.report.formatting import Row, format_list, format_model_name
from asd_pd_assets.report.results import Leaderboard

Severity = Literal["critical", "warning", "note"]
SEVERITIES: tuple[str, ...] = get_args(Severity)


class Finding(NamedTuple):
    """One row of `findings`.

    Attributes:
        topic: What it is about.
        severity: How much it changes the meaning of the results.
        sentence: Its text.
        scopes: One row, with `cohort` and `task`, for each primary model that it applies to. A null matches
            any value. The default, None, is the whole benchmark.
        benchmark: The benchmark's name; None for the whole study.
    """

    topic: str
    severity: Severity
    sentence: str
    scopes: Sequence[Row] | None = None
    benchmark: str | None = None

    def applies_to(self, leaderboard: Leaderboard) -> bool:
        return self.benchmark == leaderboard["benchmark"] and (
            self.scopes is None
            or any(
                all(scope.get(key) in (None, leaderboard[key]) for key in ("cohort", "task"))
                for scope in self.scopes
            )
        )

    def undermines(self, leaderboard: Leaderboard) -> bool:
        return self.severity != "note" and self.applies_to(leaderboard)


def list_scopes(*leaderboards: Leaderboard) -> list[Row]:
    """Return the `Finding.scopes` of a finding on the primary models of `leaderboards`."""
    return [leaderboard.primary_model for leaderboard in leaderboards]


def format_primary_models(*leaderboards: Leaderboard) -> str:
    """Return a phrase that names the primary models of `leaderboards`, which share a benchmark."""
    titles = format_list(leaderboard.title for leaderboard in leaderboards)
    if leaderboards[0].benchmark.is_external:
        return titles
    names = {format_model_name(leaderboard.primary_model) for leaderboard in leaderboards}
    return f"{names.pop() if len(names) == 1 else 'the selected models'} in {titles}"
