"""The `findings` table: which model to use, its uncertainty, what invalidates it, and its fairness."""

from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl

from asd_pd_assets.report.calibration_findings import check_calibration
from asd_pd_assets.report.data_findings import iter_data_findings
from asd_pd_assets.report.explanation_findings import EXPLANATION_TABLES, check_explanations
from asd_pd_assets.report.external_findings import HEADLINE_TOPIC, iter_external_findings
from asd_pd_assets.report.external_results import EXTERNAL_TABLES
from asd_pd_assets.report.fairness_findings import check_fairness, check_fairness_plan
from asd_pd_assets.report.finding import SEVERITIES, Finding, list_scopes
from asd_pd_assets.report.formatting import (
    Row,
    format_estimate,
    format_list,
    format_model_name,
)
from asd_pd_assets.report.model_findings import iter_model_findings
from asd_pd_assets.report.results import LEADERBOARD_TABLES, Leaderboard, Results
from asd_pd_assets.report.sections.voice import VOICE_TABLES
from asd_pd_assets.report.size_findings import check_sample_sizes
from asd_pd_assets.report.speech_findings import iter_speech_findings
from asd_pd_assets.study.benchmarks import BENCHMARKS, Benchmark

FINDINGS_TABLES = (
    *LEADERBOARD_TABLES,
    *VOICE_TABLES,
    *EXTERNAL_TABLES,
    *EXPLANATION_TABLES,
    "comparisons",
    "recalibration",
    "hap",
    "transfer",
    "speech_summary",
    "fairness_overall",
    "fairness_verdicts",
    "data_audits",
    "screening_records",
    "recordings",
    "screening_folds",
    "screening_rejects",
    "sample_size",
)
_SIMULATED_SENTENCE = (
    "This is the simulated study. Its people are made up, so its results say nothing about real ones."
)


def compute_findings(results: Results) -> pl.DataFrame:
    """Return the `findings` table."""
    rows = [
        (position, finding.benchmark, finding.topic, finding.severity, finding.sentence)
        for position, finding in enumerate(list_findings(results), 1)
    ]
    return pl.DataFrame(rows, ["position", "benchmark", "topic", "severity", "sentence"], orient="row")


def list_findings(results: Results) -> list[Finding]:
    """Return the findings, ordered as: critical findings, topic `model`, warnings, other notes."""
    results = results.select_tables(FINDINGS_TABLES, "FINDINGS_TABLES")
    findings = [Finding("simulated", "critical", _SIMULATED_SENTENCE)] if results.is_simulated else []
    for name, benchmark in BENCHMARKS.items():
        findings += [item._replace(benchmark=name) for item in _iter_benchmark_findings(results, benchmark)]
    findings += check_fairness_plan(results["fairness_overall"])
    return sorted(findings, key=_get_sort_key)


def _get_sort_key(finding: Finding) -> float:
    return 0.5 if finding.topic in ("model", HEADLINE_TOPIC) else SEVERITIES.index(finding.severity)


def _iter_benchmark_findings(results: Results, benchmark: Benchmark) -> Iterator[Finding]:
    leaderboards = results.get_leaderboards(benchmark)
    return chain(
        iter_data_findings(results, benchmark),
        *map(_check_age_confounding, leaderboards),
        iter_model_findings(results, benchmark),
        iter_speech_findings(leaderboards),
        iter_external_findings(leaderboards),
        _check_all_positive_baseline(leaderboards),
        check_calibration(leaderboards),
        check_sample_sizes(leaderboards),
        _check_transfer(results.get_transfers(benchmark), leaderboards),
        check_fairness(leaderboards),
        check_explanations(leaderboards),
        _check_untrained_models(results["models"].filter(benchmark=benchmark.name)),
    )


def _check_age_confounding(leaderboard: Leaderboard) -> Iterator[Finding]:
    """Yield a finding if age confounds the task and no voice model beats the `demographics` control."""
    age_audits = leaderboard.results["data_audits"].filter(
        "flagged", audit="confounding_age", task=leaderboard["task"] or ""
    )
    control = next((row for row in leaderboard.controls if row["model"] == "demographics"), None)
    comparisons = leaderboard.get_rows("comparisons").filter(
        against="control", other_model="demographics", metric="auc"
    )
    if (
        control is None
        or age_audits.is_empty()
        or comparisons.is_empty()
        or (comparisons["outcome"] == "better").any()
    ):
        return
    voice_model = leaderboard.primary_model
    claim = "no voice model is shown to beat age alone"
    if control["auc"] >= max(row["auc"] or 0 for row in leaderboard.trained_models):
        claim = "age alone does as well as the voice models"

    def get_adjusted_auc(model: Row) -> Row:
        summary = leaderboard.get_rows("speech_summary", model)
        return summary.filter(metric="age_adjusted_auc").row(0, named=True)

    sentence = (
        f"For {leaderboard.title}, {claim}: a control that knows only age and sex has AUC "
        f"{control['auc']:.2f}, and the leading model, {voice_model['model']}, {voice_model['auc']:.2f}."
    )
    if get_adjusted_auc(voice_model)["mean"] is not None:
        control_auc, voice_auc = (
            format_estimate(get_adjusted_auc(model), "mean", "ci") for model in (control, voice_model)
        )
        sentence += f" Between people of like age, their AUCs are {control_auc} and {voice_auc}."
    yield Finding("age", "critical", sentence, list_scopes(leaderboard))


def _check_all_positive_baseline(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    """Yield a finding if any trained model's F1 is at most that of predicting the positive class."""
    clauses, scopes = [], []
    for leaderboard in leaderboards:
        models = [
            row
            for row in leaderboard.trained_models
            if row["f1"] is not None and row["f1"] <= row["f1_all_positive"] + 1e-9
        ]
        if not models:
            continue
        if leaderboard.primary_model in models:
            scopes += list_scopes(leaderboard)
        if leaderboard.benchmark.is_external:
            names = "its own F1"
        elif len(models) == len(leaderboard.trained_models) > 1:
            names = "every model"
        else:
            names = format_list(map(format_model_name, models), 4)
        clauses.append(f"F1 {models[0]['f1_all_positive']:.2f} for {leaderboard.title}, no less than {names}")
    if clauses:
        positive_label = "a patient" if leaderboards[0]["task"] else "positive"
        sentence = f"Calling everyone {positive_label} scores {'; and '.join(clauses)}."
        yield Finding("all_positive", "warning", sentence, scopes)


def _check_transfer(transfers: pl.DataFrame, leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    losses = transfers.filter(pl.col("loss_low") > 0, metric="f1").sort("loss", maintain_order=True)
    if losses.height:
        row = losses.row(-1, named=True)
        sentence = (
            f"Models lose F1 on other people than they learned from. At worst, {format_model_name(row)} "
            f"trained on {row['trained_on']} scores {row['value']:.2f} on {row['tested_on']}, "
            f"against {row['native']:.2f} when trained there."
        )
        # A screening model's cohort is the one that it was trained on.
        keys = losses.select("model", "task", "trained_on").rows()
        affected = [
            leaderboard
            for leaderboard in leaderboards
            if any(
                (model, task) == (leaderboard.primary_model["model"], leaderboard["task"])
                and leaderboard["cohort"] in (None, trained_on)
                for model, task, trained_on in keys
            )
        ]
        yield Finding("transfer", "warning", sentence, list_scopes(*affected))


def _check_untrained_models(models: pl.DataFrame) -> Iterator[Finding]:
    # A control is skipped only for lack of silence, which has its own finding.
    is_skipped_control = pl.col("control") & (pl.col("status") == "skipped")
    untrained = models.filter(pl.col("status") != "ok", ~is_skipped_control).sort("status", "model")
    clauses = []
    for (status,), rows in untrained.partition_by("status", as_dict=True).items():
        # Models that `--models` excluded are counted only, since the user did not ask for them.
        count = rows["model"].n_unique()
        names = f"{count} model{'s' * (count > 1)}" if status == "skipped" else format_list(rows["model"], 12)
        clauses.append(f"{names} ({status})")
    if clauses:
        sentence = f"Missing from some or all of the comparisons: {'; '.join(clauses)}."
        failures = untrained.filter(status="failed").to_dicts()
        yield Finding("not_trained", "warning" if failures else "note", sentence, failures or None)
