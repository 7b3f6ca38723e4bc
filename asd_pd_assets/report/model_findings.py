"""The findings of topic `model`: which model to use, how well it performs, and which others could be best."""

from collections.abc import Iterator

from asd_pd_assets.report.finding import Finding, list_scopes
from asd_pd_assets.report.formatting import (
    METRIC_NAMES,
    Row,
    format_all_quantifier,
    format_estimate,
    format_list,
    format_model_name,
)
from asd_pd_assets.report.protocol import describe_threshold, format_test_subjects, is_nested
from asd_pd_assets.report.results import Leaderboard, Results, get_model_key
from asd_pd_assets.report.speech_findings import describe_selection
from asd_pd_assets.study.benchmarks import Benchmark


def iter_model_findings(results: Results, benchmark: Benchmark) -> Iterator[Finding]:
    for leaderboard in results.ranked_leaderboards:
        if leaderboard.benchmark is benchmark and leaderboard.is_shared:
            yield Finding("model", "note", _compare_imports(leaderboard), leaderboard.rows)
    for leaderboard in results.get_leaderboards(benchmark):
        scopes = list_scopes(leaderboard)
        if benchmark.is_external:
            performance = _format_performance(leaderboard, leaderboard.primary_model)
            yield Finding("model", "note", f"The import {leaderboard.title} has {performance}.", scopes)
        elif leaderboard.trained_models:
            yield Finding("model", "note", " ".join(filter(None, _iter_sentences(leaderboard))), scopes)
        else:
            yield Finding("model", "warning", f"For {leaderboard.title}, only controls have results.", scopes)


def _format_performance(leaderboard: Leaderboard, row: Row, prefix: str = "") -> str:
    metrics = [*(["f1"] if leaderboard["ranked_by"] == "f1" else []), "auc", "sensitivity", "specificity"]
    estimates = format_list(
        f"{METRIC_NAMES[name]} {format_estimate(row, prefix + name)}"
        for name in metrics
        if row.get(prefix + name) is not None
    )
    return f"{estimates} on {format_test_subjects(leaderboard)}"


def _iter_sentences(leaderboard: Leaderboard) -> Iterator[str | None]:
    model, recommendation = leaderboard.primary_model, leaderboard.recommendation
    subject = f"For {leaderboard.title}, {format_model_name(model)}"
    if controls := leaderboard.unbeaten_controls:
        yield (
            f"For {leaderboard.title}, a control may do as well: {format_model_name(model)} is not shown to "
            f"beat {' or '.join(controls)}."
        )
        subject = "Of the trained models, it"
    role = "is recommended" if recommendation else "is the best" if controls else "is the best trained model"
    if leaderboard.speech_selection:
        role = "leads on the validation rows"
    if recommendation and is_nested(leaderboard.results):
        # The model's own test rows were also the validation rows that selected it.
        yield (
            f"{subject} {role}. The whole procedure, with the choice of model, has "
            f"{_format_performance(leaderboard, recommendation, 'selection_')}."
        )
    else:
        yield f"{subject} {role}, with {_format_performance(leaderboard, model)}."
    yield from describe_selection(leaderboard)
    yield describe_threshold(leaderboard)
    yield _describe_comparators(leaderboard)
    if leaderboard.controls and not controls:
        yield "It beats every control."


def _describe_comparators(leaderboard: Leaderboard) -> str | None:
    model, metric = leaderboard.primary_model, leaderboard["ranked_by"]
    if model["tied_with_best"] is False:
        losses = leaderboard.get_rows("comparisons", model).filter(metric=metric, outcome="worse")
        better_keys = losses["other_model", "other_variant"].rows()
        name = format_model_name(next(row for row in leaderboard.rows if get_model_key(row) in better_keys))
        return f"On these people {name} has a measurably better {METRIC_NAMES[metric]}."
    model_count = len(leaderboard.trained_models)
    tied_count = sum(bool(row["tied_with_best"]) for row in leaderboard.trained_models)
    if tied_count < 2:
        return None
    quantifier = (
        format_all_quantifier(tied_count)
        if tied_count == model_count
        else f"{tied_count} of the {model_count}"
    )
    return f"{quantifier} models could be the best by {METRIC_NAMES[metric]}."


def _compare_imports(leaderboard: Leaderboard) -> str:
    first, *others = leaderboard.rows
    sentences = [
        f"The imports {leaderboard.title} score the same {leaderboard['people']:,} people. "
        f"By {METRIC_NAMES[leaderboard['ranked_by']]}, {first['model']} ranks first."
    ]
    for is_tied, label in (
        (True, "Could also be the best"),
        (False, "Measurably worse"),
        (None, "Not ranked"),
    ):
        if names := format_list(row["model"] for row in others if row["tied_with_best"] is is_tied):
            sentences.append(f"{label}: {names}.")
    return " ".join(sentences)
