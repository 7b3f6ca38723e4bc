"""The report's first screen: each cohort's, task's and import's model, its performance and its caveats."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from asd_pd_assets.report.blocks import Table, get_interval_columns
from asd_pd_assets.report.caveats import Caveat, create_caveat
from asd_pd_assets.report.external_results import list_sites
from asd_pd_assets.report.finding import SEVERITIES, Finding
from asd_pd_assets.report.findings import FINDINGS_TABLES
from asd_pd_assets.report.formatting import METRIC_NAMES, format_list, format_metric_header, format_model_name
from asd_pd_assets.report.names import capitalize_title, describe_abbreviations
from asd_pd_assets.report.protocol import format_test_subjects, is_nested
from asd_pd_assets.report.results import Leaderboard, Results
from asd_pd_assets.report.sections.voice import get_external_rows, get_silence_skip_reason

OVERVIEW_TABLES = (*FINDINGS_TABLES, "history")
_SETTINGS = {
    "all_pd": "trained on patients of any stage, and tested on early ones",
    "all_stage": "trained and tested on patients of any stage",
}
_METRICS = ("sensitivity", "specificity", "auc")


class OverviewRow(NamedTuple):
    """The primary model of one leaderboard.

    Attributes:
        leaderboard: The cohort, task or import.
        title: Its display name.
        subjects: States how many people tested the model, and how.
        model: The model's name.
        reason: Why it was selected.
        estimates: Its metrics, as `Table` columns.
        caveats: What undermines it, most severe first.
        model_evidence: The name of the block that describes the model and its selection.
        estimate_evidence: The name of the block that holds `estimates`.
    """

    leaderboard: Leaderboard
    title: str
    subjects: str
    model: str
    reason: str
    estimates: dict[str, Any]
    caveats: Sequence[Caveat]
    model_evidence: str
    estimate_evidence: str


def get_run_date(results: Results) -> str | None:
    """Return the UTC date of the run that computed the leaderboards. An unchanged run records none."""
    return str(results["history"]["recorded_at"][-1])[:10] if results["leaderboard"].height else None


def list_overview_rows(results: Results, findings: Sequence[Finding]) -> list[OverviewRow]:
    return [_build_row(leaderboard, findings) for leaderboard in results.main_leaderboards]


def build_overview_table(results: Results, rows: Sequence[OverviewRow]) -> Table:
    table_rows = [
        {"Tested on": f"{row.title}: {row.subjects}", "Model": row.model, "Why": row.reason}
        | row.estimates
        | {"What undermines it": "; ".join(caveat.phrase for caveat in row.caveats)}
        for row in rows
    ]
    sentences = [f"Estimates have {results.confidence_label} intervals."]
    if any(_is_procedure_estimate(row.leaderboard) for row in rows):
        sentences.append("Under nested cross-validation they include the choice of model.")
    settings = dict.fromkeys(row.leaderboard["setting"] for row in rows)
    sentences += [f"{name}: {_SETTINGS[name]}." for name in settings if name in _SETTINGS]
    sentences.append(describe_abbreviations(["AUC", *(row["Why"] for row in table_rows)]))
    return Table(name="overview", title="Overview", rows=table_rows, note=" ".join(sentences), decimals=2)


def _is_procedure_estimate(leaderboard: Leaderboard) -> bool:
    """Return whether the model's own test rows also selected it, so that its own metrics are optimistic."""
    return bool(leaderboard.recommendation) and is_nested(leaderboard.results)


def _build_row(leaderboard: Leaderboard, findings: Sequence[Finding]) -> OverviewRow:
    source, prefix = leaderboard.primary_model, ""
    model_evidence = estimate_evidence = f"leaderboard {leaderboard.ranking.name}"
    if leaderboard.trained_models and not leaderboard.benchmark.is_external:
        model_evidence = f"model card {leaderboard.name}"
    if leaderboard.recommendation and _is_procedure_estimate(leaderboard):
        source, prefix = leaderboard.recommendation, "selection_"
        estimate_evidence = f"recommendation {leaderboard.name}"
    estimates: dict[str, Any] = {}
    for metric in _METRICS:
        estimates |= get_interval_columns(format_metric_header(metric), source, prefix + metric)
    caveats = [
        *_iter_comparison_caveats(leaderboard),
        *(create_caveat(finding, leaderboard) for finding in findings if finding.undermines(leaderboard)),
        *_iter_untested_caveats(leaderboard),
    ]
    return OverviewRow(
        leaderboard,
        capitalize_title(leaderboard.title),
        format_test_subjects(leaderboard),
        format_model_name(leaderboard.primary_model),
        _describe_selection(leaderboard),
        estimates,
        sorted(caveats, key=lambda caveat: SEVERITIES.index(caveat.severity)),
        model_evidence,
        estimate_evidence,
    )


def _describe_selection(leaderboard: Leaderboard) -> str:
    if recommendation := leaderboard.recommendation:
        tied_count = recommendation["tied_models"] or 1
        if leaderboard["protocol"] != "paper":
            criterion = "the lowest validation log loss"
            return (
                f"The simplest of {tied_count} models near {criterion}."
                if tied_count > 1
                else f"It has {criterion}."
            )
        if tied_count == 1:
            return "It has the lowest HAP of the trained models."
        if recommendation["validation_ece"] > leaderboard.results.get_setting("screening.acceptable_ece"):
            return f"The best calibrated of {tied_count} tied for the lowest HAP."
        return f"The simplest with an acceptable ECE, of {tied_count} tied for the lowest HAP."
    if selection := leaderboard.speech_selection:
        if selection["candidates"] == 1:
            return "The only voice model with complete results."
        metric_name = METRIC_NAMES[selection["metric"]]
        return f"The best validation {metric_name} of {selection['candidates']} voice models."
    if leaderboard.benchmark.is_external:
        return "Imported, and evaluated as given."
    if leaderboard.trained_models:
        return "The best test result, which flatters it."
    return "The best control."


def _iter_comparison_caveats(leaderboard: Leaderboard) -> Iterator[Caveat]:
    ranking = leaderboard.ranking
    if leaderboard.trained_models and (controls := leaderboard.unbeaten_controls):
        names = f"the control {controls[0]}" if len(controls) == 1 else f"{len(controls)} controls"
        evidence = _find_control_evidence(leaderboard)
        yield Caveat("warning", f"not shown to beat {names}", evidence, format_list(controls))
    if leaderboard.primary_model["tied_with_best"] is False:
        metric = ranking["ranked_by"]
        yield Caveat(
            "note", f"another model has a better {METRIC_NAMES[metric]}", ranking.get_comparisons_name(metric)
        )


def _find_control_evidence(leaderboard: Leaderboard) -> str:
    """Return the name of the table in which the primary model fails to beat a control."""
    comparisons = leaderboard.get_rows("comparisons", leaderboard.primary_model)
    unmet_metrics = comparisons.filter(against="control").remove(outcome="better")["metric"]
    metric = leaderboard["ranked_by"]
    if metric not in unmet_metrics:
        if metric == "log_loss" and "auc" in unmet_metrics:
            return leaderboard.get_comparisons_name("auc")
        if leaderboard["protocol"] == "paper":
            return f"leaderboard {leaderboard.name}"  # The control ties by HAP.
    return leaderboard.get_comparisons_name(metric)


def _iter_untested_caveats(leaderboard: Leaderboard) -> Iterator[Caveat]:
    """Yield a caveat for each check that the study's data did not allow."""
    if leaderboard.benchmark.is_external:
        return
    if get_silence_skip_reason(leaderboard):
        yield Caveat("note", "room acoustics not ruled out", "models not trained")
    has_sites = leaderboard.benchmark.has_recommendation and list_sites(leaderboard)[0]
    if not has_sites and get_external_rows(leaderboard).is_empty():
        yield Caveat("note", "no external validation", "methods evaluation")
