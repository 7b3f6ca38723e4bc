"""Findings on the models that have predictions, but whose importance, robustness or attention failed."""

from collections.abc import Iterator, Sequence

from asd_pd_assets.report.finding import Finding, list_scopes
from asd_pd_assets.report.formatting import Row, format_list
from asd_pd_assets.report.results import Leaderboard

EXPLANATION_TABLES = ("importance", "robustness", "attention")
_ATTENTION_MODEL = "reca_pd"


def find_unexplained_models(leaderboard: Leaderboard, table_name: str) -> list[Row]:
    """Return the trained models that lack rows of `table_name`: for `attention`, in at least one fold."""
    if table_name != "attention":
        is_expected = leaderboard.benchmark.has_recommendation
        models = leaderboard.trained_models if is_expected else []
        return [row for row in models if leaderboard.get_rows(table_name, row).is_empty()]
    return [
        row
        for row in leaderboard.trained_models
        if row["model"] == _ATTENTION_MODEL
        and not leaderboard.benchmark.is_external
        and set(leaderboard.get_rows("models", row)["fold"])
        - set(leaderboard.get_rows(table_name, row)["fold"])
    ]


def describe_missing_explanations(leaderboards: Sequence[Leaderboard], table_name: str) -> str | None:
    """Return a sentence on the models without rows of `table_name`. An error's text may quote a record."""
    titles_by_models: dict[str, list[str]] = {}
    for leaderboard in leaderboards:
        if names := format_list(
            (row["model"] for row in find_unexplained_models(leaderboard, table_name)), 12
        ):
            titles_by_models.setdefault(names, []).append(leaderboard.title)
    if not titles_by_models:
        return None
    clauses = "; ".join(f"{names} in {format_list(titles)}" for names, titles in titles_by_models.items())
    return (
        f"{table_name.capitalize()} failed or did not run for {clauses}. Predictions are unaffected. "
        "The next run tries again, and prints any error."
    )


def check_explanations(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    for table_name in EXPLANATION_TABLES:
        if sentence := describe_missing_explanations(leaderboards, table_name):
            affected = [
                leaderboard
                for leaderboard in leaderboards
                if leaderboard.primary_model in find_unexplained_models(leaderboard, table_name)
            ]
            yield Finding("missing_explanation", "warning", sentence, list_scopes(*affected))
