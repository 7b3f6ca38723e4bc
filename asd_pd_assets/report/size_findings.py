"""Verdicts and findings on whether each screening cohort was large enough."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from asd_pd_assets.disclosure import is_small_count
from asd_pd_assets.report.finding import Finding, list_scopes
from asd_pd_assets.report.formatting import format_list
from asd_pd_assets.report.results import Leaderboard


class SizeAssessment(NamedTuple):
    """The rows of `sample_size` for one sample of a leaderboard's cohort."""

    leaderboard: Leaderboard
    rows: pl.DataFrame

    @property
    def is_development(self) -> bool:
        return "development" in self.rows["purpose"]

    @property
    def title(self) -> str:
        if site := self.rows["site"][0]:
            return f"external {site}"
        return "development" if self.is_development else "internal validation"

    @property
    def is_sufficient(self) -> bool:
        return bool(self.rows["met"].all() and not self.leaderboard["unreliable"])

    @property
    def verdict(self) -> str:
        if self.rows["n_at_estimate"].has_nulls():
            return "not shown to be large enough"
        if (self.rows["n_at_estimate"] > self.rows["people"]).any():
            return "too small"
        if not self.is_sufficient:
            return "not shown to be large enough"
        return "large enough for a regression model" if self.is_development else "large enough"

    def describe_sizes(self) -> str:
        """Return a phrase such as "300 people, where 662 are needed"."""
        sizes = self.rows["n"]
        needed = "no size is shown to suffice" if sizes.has_nulls() else f"{max(sizes):,} are needed"
        return f"{self.rows['people'][0]:,} people, where {needed}"


def list_assessments(leaderboard: Leaderboard) -> list[SizeAssessment]:
    """Return the publishable samples. A required size can be solved for the size of a small class."""
    if not leaderboard.benchmark.has_recommendation:
        return []
    samples = leaderboard.get_rows("sample_size").partition_by("purpose", "site")
    return [
        SizeAssessment(leaderboard, rows)
        for rows in samples
        if not any(
            map(
                is_small_count,
                (rows["positives"][0], rows["people"][0] - rows["positives"][0], rows["people"][0]),
            )
        )
    ]


def check_sample_sizes(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    unmet = [
        assessment
        for leaderboard in leaderboards
        for assessment in list_assessments(leaderboard)
        if assessment.is_development and not assessment.rows["met"].all()
    ]
    if clauses := format_list(f"{item.leaderboard.title} ({item.describe_sizes()})" for item in unmet):
        sentence = f"By Riley's criteria, a model may be overfitted or imprecise in {clauses}."
        yield Finding("sample_size", "warning", sentence, list_scopes(*(item.leaderboard for item in unmet)))
