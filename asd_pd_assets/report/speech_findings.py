"""Findings on whether the voice carries a speech model's signal."""

from collections.abc import Iterator, Sequence

import polars as pl

from asd_pd_assets.evaluation.confounding import MIN_FLAGGED_AUC, SIGNIFICANCE_LEVEL
from asd_pd_assets.report.finding import Finding, list_scopes
from asd_pd_assets.report.formatting import Row, format_estimate, format_list
from asd_pd_assets.report.results import Leaderboard
from asd_pd_assets.report.sections.voice import SILENCE_MODEL, get_external_rows, get_silence_skip_reason


def iter_speech_findings(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    """Yield the findings for `leaderboards`. Those of another benchmark give none."""
    for leaderboard in leaderboards:
        yield from _check_silence(leaderboard)
        yield from _check_added_value(leaderboard)
    yield from _check_missing_silence(leaderboards)
    yield from _check_permutations(leaderboards)
    yield from _check_left_out_corpora(leaderboards)


def describe_selection(leaderboard: Leaderboard) -> list[str]:
    """Return a sentence on the test value that selecting a model delivers; none without a choice."""
    return [
        f"Selecting a model in each fold, without its test speakers, gives {row['metric'].upper()} "
        f"{format_estimate(row, 'value', 'ci')}."
        for row in leaderboard.get_rows("speech_selection").filter(pl.col("candidates") > 1).to_dicts()
    ]


def _check_silence(leaderboard: Leaderboard) -> Iterator[Finding]:
    tests = leaderboard.get_rows("speech_permutation_tests").filter(
        pl.col("auc") >= MIN_FLAGGED_AUC, pl.col("p_value") < SIGNIFICANCE_LEVEL, model=SILENCE_MODEL
    )
    for control in leaderboard.controls:
        if control["model"] == SILENCE_MODEL and tests.height:
            sentence = (
                f"For {leaderboard.title}, the non-speech parts of the recordings alone tell patients from "
                f"controls, with AUC {format_estimate(control, 'auc')} and permutation p = "
                f"{tests['p_value'].item():.3f}. Any model may be hearing the room or the equipment, "
                "and not the voice."
            )
            yield Finding("silence", "critical", sentence, list_scopes(leaderboard))


def _check_missing_silence(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    affected = list(filter(get_silence_skip_reason, leaderboards))
    if tasks := format_list(leaderboard["task"] for leaderboard in affected):
        sentence = (
            f"In {tasks}, the recordings hold too little silence for the silence control, "
            "so a difference between rooms is not ruled out."
        )
        yield Finding("silence", "note", sentence, list_scopes(*affected))


def _check_added_value(leaderboard: Leaderboard) -> Iterator[Finding]:
    """Judge the leading model only, because the intervals do not allow for the number of models."""
    rows = leaderboard.get_rows("speech_added_value", leaderboard.primary_model).filter(metric="auc")
    for row in rows.to_dicts():
        if row["reason"]:
            sentence = f"For {leaderboard.title}, the value added to age and sex is unknown. {row['reason']}"
        else:
            claim = "adds" if row["outcome"] == "better" else "is not shown to add"
            sentence = (
                f"For {leaderboard.title}, {row['model']} {claim} to age and sex: AUC is "
                f"{row['baseline']:.2f} without it and {row['combined']:.2f} with it, a difference of "
                f"{format_estimate(row, 'difference', 'ci')}."
            )
        yield Finding("added_value", "note" if row["outcome"] == "better" else "warning", sentence, [row])


def _check_permutations(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    tests = [
        (leaderboard, row)
        for leaderboard in leaderboards
        for row in leaderboard.get_rows("speech_permutation_tests").to_dicts()
        if row["model"] != SILENCE_MODEL
        and row["p_value"] > 1 - leaderboard.results.get_setting("evaluation.confidence")
    ]
    if clauses := format_list(
        f"{row['model']} in {leaderboard.title} (p = {row['p_value']:.2f})" for leaderboard, row in tests
    ):
        scopes = [row for leaderboard, row in tests if row["model"] == leaderboard.primary_model["model"]]
        yield Finding("permutation", "warning", f"Not shown to beat permuted labels: {clauses}.", scopes)


def _check_left_out_corpora(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    """Yield one finding on each leading model's corpus with the lowest bound of its AUC."""
    weakest_rows: list[Row] = []
    for leaderboard in leaderboards:
        rows = get_external_rows(leaderboard).filter(model=leaderboard.primary_model["model"], metric="auc")
        if leaderboard.trained_models:
            weakest_rows += rows.drop_nulls("value").sort("ci_low", "site").head(1).to_dicts()
    if not weakest_rows:
        return
    clauses = "; ".join(
        f"{format_estimate(row, 'value', 'ci')} for {row['model']} on {row['site']} in {row['task']}"
        for row in weakest_rows
    )
    sentence = f"On a corpus left out of training, the weakest AUC is {clauses}."
    if chance_rows := [row for row in weakest_rows if row["ci_low"] <= 0.5]:
        sentence += " An interval that reaches 0.5 does not rule out chance."
    yield Finding("external", "warning" if chance_rows else "note", sentence, chance_rows or weakest_rows)
