"""Findings on fairness: the primary models' overall verdicts, and the state of the plan."""

from collections.abc import Iterator, Sequence

import polars as pl

from asd_pd_assets.fairness.overall import PLACEHOLDER_MARGIN_NOTICE
from asd_pd_assets.report.finding import Finding, format_primary_models, list_scopes
from asd_pd_assets.report.results import Leaderboard

_VERDICT_TEMPLATES = {
    "equivalent": "Groups are shown to be equivalent, within the margin, for {}.",
    "inconclusive": "Overall fairness is neither shown nor ruled out for {}.",
    "not_estimable": "Fairness cannot be judged for {}: no groups could be compared.",
}


def check_fairness(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    """Yield a finding for each `not_equivalent` primary model, then one for all other verdicts."""
    by_verdict: dict[str, list[Leaderboard]] = {}
    by_equivalent_attributes: dict[str, list[Leaderboard]] = {}
    for leaderboard in leaderboards:
        for overall in leaderboard.get_rows("fairness_overall", leaderboard.primary_model).to_dicts():
            if overall["verdict"] == "not_equivalent":
                name, statement = format_primary_models(leaderboard), leaderboard.fairness_statement
                yield Finding(
                    "fairness", "critical", f"Fairness of {name}: {statement}", list_scopes(leaderboard)
                )
                continue
            by_verdict.setdefault(overall["verdict"], []).append(leaderboard)
            if overall["verdict"] == "inconclusive" and overall["equivalent_attributes"]:
                exception = ", except for groups too small to judge" * bool(overall["small_group_contrasts"])
                scope = overall["equivalent_attributes"] + exception
                by_equivalent_attributes.setdefault(scope, []).append(leaderboard)
    if by_verdict:
        sentences = [
            f"For {format_primary_models(*matches)}, equivalence is shown by {scope}."
            for scope, matches in by_equivalent_attributes.items()
        ]
        sentences += [
            template.format(format_primary_models(*by_verdict[verdict]))
            for verdict, template in _VERDICT_TEMPLATES.items()
            if verdict in by_verdict
        ]
        unproven = [*by_verdict.get("inconclusive", ()), *by_verdict.get("not_estimable", ())]
        scopes = list_scopes(*(unproven or by_verdict["equivalent"]))
        yield Finding("fairness", "warning" if unproven else "note", " ".join(sentences), scopes)


def check_fairness_plan(overall_verdicts: pl.DataFrame) -> Iterator[Finding]:
    if overall_verdicts["amended"].any():
        yield Finding("fairness", "warning", "The fairness plan was amended after results existed.")
    if overall_verdicts.filter(pl.col("verdict") != "not_estimable")["placeholder_margin"].any():
        yield Finding("fairness", "note", PLACEHOLDER_MARGIN_NOTICE)
