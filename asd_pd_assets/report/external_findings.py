"""Findings on external validation: how the recommended model fares where it informed no choice."""

from collections.abc import Iterator, Sequence

import polars as pl

from asd_pd_assets.disclosure import Count, Message
from asd_pd_assets.lake.tables.external import OVERLAP_REASON
from asd_pd_assets.report.calibration_findings import describe_miscalibration
from asd_pd_assets.report.external_results import Site, list_sites
from asd_pd_assets.report.finding import Finding, list_scopes
from asd_pd_assets.report.formatting import METRIC_NAMES, format_estimate, format_identifier, format_list
from asd_pd_assets.report.privacy import build_public_statement, format_rounded_count
from asd_pd_assets.report.results import Leaderboard

HEADLINE_TOPIC = "external_validation"
# Each metric of `external_validation` that is compared with the cohort's own, and its leaderboard column.
_COMPARED_METRICS = {"auc": "auc", "recall": "sensitivity", "specificity": "specificity"}
_MIN_REPORTED_LOSS = 0.05
_MAX_DESCRIBED_SITES = 2


def iter_external_findings(leaderboards: Sequence[Leaderboard]) -> Iterator[Finding]:
    if not leaderboards or not leaderboards[0].benchmark.has_recommendation:
        return
    yield from _check_invalid_rows(leaderboards[0].results["external_rejects"])
    for leaderboard in leaderboards:
        for finding in _iter_cohort_findings(leaderboard):
            yield finding._replace(scopes=list_scopes(leaderboard))


def _iter_cohort_findings(leaderboard: Leaderboard) -> Iterator[Finding]:
    sites, pooled = list_sites(leaderboard)
    if sites:
        headlines = " ".join(_iter_headlines(sites, pooled))
        yield Finding(HEADLINE_TOPIC, "note", f"External validation for {leaderboard.title}. {headlines}")
    public_sites = [site for site in sites if site.is_public]
    yield from _check_losses(leaderboard, public_sites)
    yield from _check_calibration(leaderboard, public_sites)
    yield from _check_fairness(leaderboard, public_sites)
    yield from _check_rejects(leaderboard)


def _iter_headlines(sites: Sequence[Site], pooled: Site | None) -> Iterator[str]:
    for site in (site for site in sites if site.is_external):
        estimates = [
            f"{METRIC_NAMES[column]} {format_estimate(row, 'value', 'ci')}"
            for metric, column in _COMPARED_METRICS.items()
            if (row := site.get_metric(metric))
        ]
        yield (
            f"On the external {site.title} ({format_rounded_count(site.subject_count)} people), "
            f"{site.model_name} has {format_list(estimates) or 'too few people of a class to report'}."
        )
    left_out = [site for site in sites if not site.is_external]
    if aucs := [row["value"] for site in left_out if (row := site.get_metric("auc"))]:
        yield (
            f"With each of {len(left_out)} sites left out of every choice, AUC runs "
            f"from {min(aucs):.2f} to {max(aucs):.2f}."
        )
    elif left_out:
        yield "No left-out site has an AUC to report."
    if pooled and (row := pooled.get_metric("auc")):
        sentence = f"Pooled over {row['sites']} sites, AUC is {format_estimate(row, 'value', 'ci')}"
        if row["prediction_low"] is not None:
            sentence += f"; expect {row['prediction_low']:.2f} to {row['prediction_high']:.2f} at a new site"
        yield f"{sentence}."


def _check_losses(leaderboard: Leaderboard, sites: Sequence[Site]) -> Iterator[Finding]:
    """Yield a finding on the sites whose whole interval lies below the cohort's own estimate."""
    clauses = []
    for metric, column in _COMPARED_METRICS.items():
        internal = leaderboard.primary_model[column]
        rows = [(site, row) for site in sites if (row := site.get_metric(metric))]
        losses = [
            f"{row['value']:.2f} at {site.title}"
            for site, row in sorted(rows, key=lambda item: item[1]["value"])
            if internal and row["ci_high"] < internal and row["value"] <= internal - _MIN_REPORTED_LOSS
        ]
        if losses:
            clauses.append(f"{METRIC_NAMES[column]} falls from {internal:.2f} to {format_list(losses, 4)}")
    if clauses:
        sentence = f"The results for {leaderboard.title} do not hold everywhere: {'; '.join(clauses)}."
        yield Finding("external_loss", "warning", sentence)


def _check_calibration(leaderboard: Leaderboard, sites: Sequence[Site]) -> Iterator[Finding]:
    sentences = {}
    for site in sorted(sites, key=lambda site: -(site.get_metric("ici") or {"value": 0})["value"]):
        if phrases := describe_miscalibration(site.get_rows("external_validation")):
            sentence = f"At {site.title}, they are {'; '.join(phrases)}."
            updates = site.get_rows("external_updating").filter(pl.col("log_loss_gain_low") > 0)
            for row in updates.sort("method").head(1).to_dicts():
                sentence += (
                    f" Updating the {row['method'].replace('_', ' ')} there would take log loss from "
                    f"{row['log_loss_before']:.2f} to {row['log_loss_after']:.2f}."
                )
            sentences[site.title] = sentence
    if sentences:
        summary = f"For {leaderboard.title}, risks are miscalibrated at {format_list(sentences)}."
        details = list(sentences.values())[:_MAX_DESCRIBED_SITES]
        yield Finding("external_calibration", "warning", " ".join([summary, *details]))


def _check_fairness(leaderboard: Leaderboard, sites: Sequence[Site]) -> Iterator[Finding]:
    unfair = [
        site for site in sites if "not_equivalent" in site.get_rows("external_fairness_overall")["verdict"]
    ]
    if not unfair:
        return
    statement = build_public_statement(unfair[0].get_rows("external_fairness_verdicts"))
    if len(unfair) == 1:
        sentence = f"Fairness for {leaderboard.title} at {unfair[0].title}: {statement}"
    else:
        sentence = (
            f"For {leaderboard.title}, groups are not equivalent at {len(unfair)} sites: "
            f"{format_list(site.title for site in unfair)}. Fairness at {unfair[0].title}: {statement}"
        )
    caveat = f" Each of the {len(sites)} sites is tested separately." * (len(sites) > 1)
    yield Finding("external_fairness", "critical", sentence + caveat)


def _check_rejects(leaderboard: Leaderboard) -> Iterator[Finding]:
    if count := leaderboard.get_rows("external_rejects").filter(reason=OVERLAP_REASON).height:
        message = Message(
            t"The external validation for {leaderboard.title} leaves out {Count(count)} records that match "
            t"someone in the training data, by ID or in every value. external_rejects lists them."
        )
        yield Finding("external_overlap", "warning", message.public_text)


def _check_invalid_rows(rejects: pl.DataFrame) -> Iterator[Finding]:
    for rows in rejects.filter(pl.col("reason") != OVERLAP_REASON).partition_by("source"):
        reasons = format_list(map(format_identifier, rows["reason"].unique().sort()), 10)
        message = Message(
            t"Left out of {rows['source'][0]}: {Count(rows.height)} rows, as {reasons}. "
            t"external_rejects lists them."
        )
        yield Finding("external_rejected_rows", "note", message.public_text)
