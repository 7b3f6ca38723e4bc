"""Findings on the data: flagged audits merged by kind, rejected rows and small samples."""

from collections.abc import Iterator

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT, Message, PartCount
from asd_pd_assets.evaluation.reliability import INVALIDATING_AUDITS
from asd_pd_assets.report.finding import Finding, Severity, list_scopes
from asd_pd_assets.report.formatting import format_identifier, format_list
from asd_pd_assets.report.results import Results
from asd_pd_assets.study.benchmarks import IMPORTED, SCREENING, Benchmark

_IS_SOURCE_AUDIT = pl.col("source").is_not_null()
_MAX_REJECT_RATE = 0.05
# The audits whose finding is their own text: its severity, and the sentences that follow that text.
_DETAILED_AUDITS: dict[str, tuple[Severity, list[str]]] = {
    "mixed_cutoffs": ("critical", []),
    "leaked_label": (
        "critical",
        [
            "A feature that was recorded because of the diagnosis leaks the label, and inflates every score.",
            "Unless it is known at screening, add the file again with --exclude.",
        ],
    ),
    "suspected_leak": (
        "warning",
        ["Check that such a feature is recorded in the same way before diagnosis."],
    ),
    "stray_values": ("note", []),
    "confounding_identifier": (
        "warning",
        ["If the classes were recruited separately, a model may detect recruitment, not the condition."],
    ),
}


def iter_data_findings(results: Results, benchmark: Benchmark) -> Iterator[Finding]:
    flagged_audits = results.public_audits.filter("flagged", benchmark=benchmark.name)
    check_data = _DATA_CHECKS.get(benchmark.name, _check_confounders)
    yield from check_data(results, flagged_audits)
    yield from _check_suppressed_leaderboards(results, benchmark)


def _check_screening_data(results: Results, flagged_audits: pl.DataFrame) -> Iterator[Finding]:
    titles = {name: results.format_cohort(name) for name in results.get_setting("screening.cohorts")}
    display_cohort = pl.col("cohort").replace(titles)
    records = (
        results["screening_records"].select("source", "cohort").unique().with_columns(title=display_cohort)
    )
    flagged_audits = flagged_audits.with_columns(display_cohort)
    for finding in check_screening_audits(flagged_audits):
        # A finding that reports only sources still applies to each cohort whose own audit is flagged.
        cohort_audits = flagged_audits.filter(~_IS_SOURCE_AUDIT, audit=finding.topic).to_dicts()
        audits = [*(finding.scopes or ()), *cohort_audits]
        is_audited = pl.col("source").is_in([row["source"] for row in audits if row["source"]])
        is_audited |= pl.col("title").is_in([row["cohort"] for row in audits if row["cohort"]])
        yield finding._replace(scopes=records.filter(is_audited).to_dicts())
    yield from _check_rejected_rows(results)
    yield from _check_unscored_cohorts(results)


def check_screening_audits(flagged_audits: pl.DataFrame) -> Iterator[Finding]:
    """Yield the findings that follow from `flagged_audits`, which are screening rows of `data_audits`.

    The `scopes` of each are the rows that it reports, which name a source or a cohort.
    """
    yield from _check_label_rules(flagged_audits)
    yield from _check_row_blocks(flagged_audits)
    yield from _check_detailed_audits(flagged_audits)
    yield from _check_cohort_audits(flagged_audits.filter(~_IS_SOURCE_AUDIT))


def _check_imports(results: Results, flagged_audits: pl.DataFrame) -> Iterator[Finding]:
    """Yield a finding for each import with reversed or constant predictions, confirmed or not."""
    for leaderboard in results.get_leaderboards(IMPORTED):
        model, problems = leaderboard.primary_model, []
        if model["auc_high"] is not None and model["auc_high"] < 0.5:
            problems.append(f"has reversed scores (AUC {model['auc']:.2f})")
        if {model["sensitivity"], model["specificity"]} == {0, 1}:
            problems.append(f"predicts {'positive' if model['sensitivity'] else 'negative'} for everyone")
        if problems:
            sentence = (
                f"The import {leaderboard.title} {' and '.join(problems)}, "
                "so equal rates across groups do not show that it is fair."
            )
            yield Finding("degenerate_predictions", "critical", sentence, list_scopes(leaderboard))


def _check_confounders(results: Results, flagged_audits: pl.DataFrame) -> Iterator[Finding]:
    """Yield one critical finding per kind of audit: the detail of its row with the largest value."""
    for audits in flagged_audits.partition_by("audit"):
        row = _filter_if_any(audits, _IS_SOURCE_AUDIT).sort("value", "detail").row(-1, named=True)
        recordings = results["recordings"].filter(pl.col("source").is_in(audits["source"].implode()))
        scopes = [{"task": task} for task in {*audits["task"].drop_nulls(), *recordings["task"].unique()}]
        yield Finding(row["audit"], "critical", row["detail"], scopes)


# The benchmarks with data checks of their own. The default is `_check_confounders`.
_DATA_CHECKS = {SCREENING.name: _check_screening_data, IMPORTED.name: _check_imports}


def _filter_if_any(audits: pl.DataFrame, predicate: pl.Expr) -> pl.DataFrame:
    """Return the rows of `audits` that satisfy `predicate`, or all rows if none does.

    A source and its cohort often hold the same records, so reporting both audits would be redundant.
    """
    return audits.filter(predicate | ~predicate.any())


def _check_label_rules(flagged_audits: pl.DataFrame) -> Iterator[Finding]:
    names_by_prefix: dict[str, list[str]] = {}
    circular_audits = _filter_if_any(flagged_audits.filter(audit="circular_label"), _IS_SOURCE_AUDIT)
    for row in circular_audits.iter_rows(named=True):
        prefix = f'"{row["rule"]}" in' if row["rule"] else "in"
        names_by_prefix.setdefault(prefix, []).append(row["source"] or row["cohort"])
    if names_by_prefix:
        rules = "; ".join(
            f"{prefix} {format_list(names)}" for prefix, names in sorted(names_by_prefix.items())
        )
        sentence = (
            f"The label is a rule on the inputs: {rules}. "
            "A high score there shows that a model learned the rule, not that it detects cases."
        )
        yield Finding("circular_label", "critical", sentence, circular_audits.to_dicts())


def _check_detailed_audits(flagged_audits: pl.DataFrame) -> Iterator[Finding]:
    for audit_name, (severity, consequence) in _DETAILED_AUDITS.items():
        audits = flagged_audits.filter(audit=audit_name)
        if audits.height:
            # Report the cohorts, unless a source's audit found more features or cut-offs than any of them.
            is_source = audits.sort("value", ~_IS_SOURCE_AUDIT).select(_IS_SOURCE_AUDIT).item(-1, 0)
            audits = audits.filter(is_source == _IS_SOURCE_AUDIT)
            yield Finding(
                audit_name, severity, " ".join([*audits["detail"], *consequence]), audits.to_dicts()
            )


def _check_row_blocks(flagged_audits: pl.DataFrame) -> Iterator[Finding]:
    for audit_name in INVALIDATING_AUDITS:
        audits = flagged_audits.filter(audit=audit_name)
        if audits.is_empty():
            continue
        cohorts = audits.filter(~_IS_SOURCE_AUDIT)["cohort"]
        consequence = "These rows were left out."
        if cohorts.len():
            consequence = (
                f"The paper protocol keeps these rows, so results for {format_list(cohorts)} are unreliable."
            )
        details = " ".join(_filter_if_any(audits, _IS_SOURCE_AUDIT)["detail"])
        scopes = _filter_if_any(audits, ~_IS_SOURCE_AUDIT).to_dicts()
        yield Finding(audit_name, "critical", f"{details} {consequence}", scopes)


def _check_rejected_rows(results: Results) -> Iterator[Finding]:
    """Yield a finding on the rejected rows, excluding those that `_check_row_blocks` reports."""
    rejects = results["screening_rejects"]
    reasons = rejects.filter(~pl.col("reason").is_in(INVALIDATING_AUDITS))["reason"]
    if len(reasons):
        row_count = rejects.height + results["screening_records"].height
        names = format_list(map(format_identifier, reasons.unique().sort()), 10)
        message = Message(
            t"Left out: {PartCount(len(reasons), row_count)} rows, as {names}. screening_rejects lists them."
        )
        severity: Severity = "warning" if len(reasons) > _MAX_REJECT_RATE * row_count else "note"
        yield Finding("rejected_rows", severity, message.public_text)


def _check_cohort_audits(cohort_audits: pl.DataFrame) -> Iterator[Finding]:
    def format_audits(audits: pl.DataFrame, template: str) -> str:
        return format_list(template.format_map(row) for row in audits.iter_rows(named=True))

    ceiling_audits = cohort_audits.filter(audit="input_ceiling")
    if ceilings := format_audits(ceiling_audits, "{value:.2f} in {cohort}"):
        sentence = f"Records with the same inputs differ in label, which caps F1 near {ceilings}."
        yield Finding("input_ceiling", "warning", sentence, ceiling_audits.to_dicts())
    pattern_audits = cohort_audits.filter(audit="seen_patterns")
    if cohorts := format_list(pattern_audits["cohort"]):
        sentence = (
            f"In {cohorts}, most test records have the same inputs as a training record, "
            "so memory alone scores well."
        )
        yield Finding("seen_patterns", "warning", sentence, pattern_audits.to_dicts())
    clauses = []
    confounder_audits = cohort_audits.filter(pl.col("audit").str.starts_with("confounding_"))
    for audits in confounder_audits.partition_by("audit"):
        confounder = audits["audit"][0].removeprefix("confounding_")
        clauses.append(f"{confounder} in {format_audits(audits, '{cohort} (AUC {value:.2f})')}")
    if clauses:
        sentence = f"The label can be predicted without the inputs, from {'; '.join(clauses)}."
        yield Finding("confounding", "warning", sentence, confounder_audits.to_dicts())


def _check_unscored_cohorts(results: Results) -> Iterator[Finding]:
    """Yield a finding on the screening cohorts that have records but no folds."""
    cohorts = results["screening_records"]["cohort"].unique(maintain_order=True)
    unscored_cohorts = cohorts.filter(~cohorts.is_in(results["screening_folds"]["cohort"].unique().implode()))
    names = [results.format_cohort(name) for name in unscored_cohorts if name in results.public_cohorts]
    if unnamed_count := len(unscored_cohorts) - len(names):
        names.append(
            f"{unnamed_count} cohort{'s' * (unnamed_count > 1)} of fewer than {MIN_CELL_COUNT} people"
        )
    if names:
        yield Finding("too_small", "warning", f"Too small to score: {format_list(names)}.", scopes=())


def _check_suppressed_leaderboards(results: Results, benchmark: Benchmark) -> Iterator[Finding]:
    titles = format_list(
        leaderboard.title
        for leaderboard in results.all_leaderboards
        if leaderboard.benchmark is benchmark and not leaderboard.meets_minimum_count
    )
    if titles:
        sentence = f"Not reported, since a class has fewer than {MIN_CELL_COUNT} test people: {titles}."
        yield Finding("too_small", "warning", sentence, scopes=())
