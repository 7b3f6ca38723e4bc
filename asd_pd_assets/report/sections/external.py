"""The External validation section: results by site, forest plots, calibration, fairness and case mix."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from asd_pd_assets.disclosure import MIN_CELL_COUNT
from asd_pd_assets.lake.tables.external import POOLED_SITE
from asd_pd_assets.report.blocks import (
    COLOURS,
    DARK_GREY,
    Axis,
    Block,
    Heading,
    Mark,
    RowChart,
    Table,
    get_interval_columns,
)
from asd_pd_assets.report.external_results import EXTERNAL_TABLES, Site, list_sites
from asd_pd_assets.report.formatting import format_identifier, format_model_name, get_interval
from asd_pd_assets.report.names import format_feature_names
from asd_pd_assets.report.privacy import build_public_statement, format_rounded_count
from asd_pd_assets.report.results import LEADERBOARD_TABLES, Leaderboard, Results
from asd_pd_assets.report.sections.calibration import build_curve_chart
from asd_pd_assets.study.benchmarks import SCREENING

SECTION_TABLES = (*LEADERBOARD_TABLES, *EXTERNAL_TABLES, "external_calibration_curves", "case_mix")
_HEADERS = {
    "auc": "AUC",
    "recall": "Sensitivity",
    "specificity": "Specificity",
    "observed_expected": "O/E",
    "calibration_slope": "Slope",
}
# The pooled metrics, with the value of perfect calibration.
_FOREST_REFERENCES = {"auc": None, "observed_expected": 1, "calibration_slope": 1}
_MIN_REPORTED_DIFFERENCE, _MAX_REPORTED_VARIABLES = 0.2, 4
_SMALL_CLASS_NOTE = f"Hidden: a class has fewer than {MIN_CELL_COUNT} people."


def build_external(results: Results) -> Iterator[Block]:
    for leaderboard in results.get_leaderboards(SCREENING):
        sites, pooled = list_sites(leaderboard)
        if not sites:
            continue
        public_sites = [site for site in sites if site.is_public]
        yield Heading(leaderboard.title, _describe_design(sites))
        yield _build_site_table(leaderboard, [*sites, *filter(None, [pooled])])
        if pooled:
            yield from filter(None, (_build_forest_chart(sites, pooled, name) for name in _FOREST_REFERENCES))
        yield _build_model_table(leaderboard, [pooled] if pooled else public_sites)
        yield Heading(None, f"Calibration of each site's risks, with a {results.confidence_label} band.")
        for site in public_sites:
            if (points := site.get_rows("external_calibration_curves")).height:
                name = f"external calibration {leaderboard.name} {site.name}"
                yield build_curve_chart(
                    points, site.subject_count, name, site.title, results.confidence_label
                )
        yield _build_updating_table(leaderboard, public_sites)
        yield _build_fairness_table(leaderboard, public_sites)
        yield _build_case_mix_table(leaderboard, public_sites)


def _describe_design(sites: Sequence[Site]) -> str:
    sentences = []
    if not all(site.is_external for site in sites):
        sentences.append(
            "Each site is scored by a model that was fitted on the other sites. Its family, parameters and "
            "threshold were chosen without that site."
        )
    if any(site.is_external for site in sites):
        sentences.append(
            "An external file is scored by the recommended final model, at its frozen threshold."
        )
    return " ".join(sentences)


def _build_site_table(leaderboard: Leaderboard, sites: Sequence[Site]) -> Table:
    rows = []
    for site in sites:
        row: dict[str, Any] = {"Site": site.title, "Model": site.model_name}
        row["People"] = format_rounded_count(site.subject_count)
        for metric, header in _HEADERS.items():
            result = site.get_metric(metric) or dict.fromkeys(("value", "ci_low", "ci_high"))
            row |= get_interval_columns(header, result, "value", "ci")
        rows.append(row | {"Note": site.metrics["auc"]["reason"] if site.is_public else _SMALL_CLASS_NOTE})
    return Table(
        name=f"external validation {leaderboard.name}",
        title=f"The recommended model by site: {leaderboard.title}",
        note="An O/E above 1 means that risk is understated, and a slope below 1 that risks are too extreme.",
        rows=rows,
    )


def _build_forest_chart(sites: Sequence[Site], pooled: Site, metric: str) -> RowChart | None:
    if (summary := pooled.get_metric(metric)) is None:
        return None
    marks = [
        Mark(site.title, row["value"], *get_interval(row, "ci"))
        for site in sites
        if (row := site.get_metric(metric))
    ]
    note = f"Random effects over {summary['sites']} sites."
    if omitted_count := summary["sites"] - len(marks):
        note += f" Pooled but not drawn: {omitted_count} with a class of fewer than {MIN_CELL_COUNT} people."
    marks.append(Mark(POOLED_SITE, summary["value"], *get_interval(summary, "ci"), DARK_GREY))
    if summary["prediction_low"] is None:
        note += " The range at a new site needs three."
    else:
        low, high = get_interval(summary, "prediction")
        marks.append(Mark("a new site", summary["value"], low, high, COLOURS[1]))
        note += f" At a new site, expect {low:.2f} to {high:.2f}."
    title, reference = _HEADERS[metric], _FOREST_REFERENCES[metric]
    label = f"{title}, {pooled.leaderboard.results.confidence_label} interval"
    axis = Axis.from_values(label, [reference, *(bound for mark in marks for bound in mark[1:4])])
    if metric == "observed_expected":
        # Beyond a factor of 8, intervals run off the axis.
        exponent = math.ceil(
            max(abs(math.log2(max(bound or 0, 1 / 8))) for mark in marks for bound in mark[1:4])
        )
        limit = 2 ** min(max(exponent, 1), 3)
        axis = Axis(label, 1 / limit, limit, (1 / limit, 1, limit), is_log=True)
    return RowChart(
        name=f"external forest {metric} {pooled.leaderboard.name}",
        title=f"{title} by site",
        x=axis,
        marks=marks,
        reference=reference,
        note=note,
    )


def _build_model_table(leaderboard: Leaderboard, sites: Sequence[Site]) -> Table:
    rows = []
    for site in (site for site in sites if site.is_public):
        for model in leaderboard.rows:
            results = leaderboard.get_rows("external_validation", model).filter(site=site.name)
            row = {"Site": site.title, "Model": format_model_name(model), "Internal AUC": model["auc"]}
            metrics = results.rows_by_key("metric", named=True, unique=True)
            for metric in (name for name in _HEADERS if name in metrics):
                row |= get_interval_columns(_HEADERS[metric], metrics[metric], "value", "ci")
            rows.append(row)
    return Table(
        name=f"external validation of every model {leaderboard.name}",
        title=f"Every model: {leaderboard.title}",
        note="Choosing a model from this table would make these people part of its development.",
        rows=rows,
        is_collapsed=True,
    )


def _build_updating_table(leaderboard: Leaderboard, sites: Sequence[Site]) -> Table:
    rows = [
        {
            "Site": site.title,
            "Update": format_identifier(row["method"]),
            "Intercept": row["intercept"],
            "Slope": row["slope"],
            "Log loss before": row["log_loss_before"],
            "After": row["log_loss_after"],
            **get_interval_columns("Gain", row, "log_loss_gain"),
            "Note": row["reason"],
        }
        for site in sites
        for row in site.get_rows("external_updating").to_dicts()
    ]
    return Table(
        name=f"model updating {leaderboard.name}",
        title=f"What recalibration at the site would gain: {leaderboard.title}",
        note="New logit = intercept + slope times the old logit. Each person's loss comes from an update "
        "that was fitted on other people of the site.",
        rows=rows,
    )


def _build_fairness_table(leaderboard: Leaderboard, sites: Sequence[Site]) -> Table:
    rows = [
        {
            "Site": site.title,
            "Verdict": format_identifier(verdict),
            "Finding": build_public_statement(site.get_rows("external_fairness_verdicts")),
        }
        for site in sites
        for verdict in site.get_rows("external_fairness_overall")["verdict"]
    ]
    return Table(
        name=f"external fairness {leaderboard.name}",
        title=f"Fairness by site: {leaderboard.title}",
        note="The study's fairness plan, applied at each site separately.",
        rows=rows,
    )


def _build_case_mix_table(leaderboard: Leaderboard, sites: Sequence[Site]) -> Table:
    rows = []
    for site in sites:
        case_mix = site.get_rows("case_mix")
        for prevalence in case_mix.filter(variable="label").to_dicts():
            rows.append(
                {
                    "Site": site.title,
                    "Positive": f"{prevalence['value']:.0%}",
                    "Positive in development": f"{prevalence['development_value']:.0%}",
                    "Largest differences": _describe_differences(
                        case_mix.filter(pl.col("variable") != "label")
                    ),
                }
            )
    return Table(
        name=f"case mix {leaderboard.name}",
        title=f"Case mix against the development data: {leaderboard.title}",
        note=f"Standardised differences of {_MIN_REPORTED_DIFFERENCE} or more; + is higher at the site. A "
        "categorical variable shows its largest. A left-out site is compared with the other sites.",
        rows=rows,
    )


def _describe_differences(case_mix: pl.DataFrame) -> str:
    """List variables only: a category's name, or an exact proportion, could reveal a small count."""
    magnitude = pl.col("standardized_difference").abs()
    largest = (
        case_mix.filter(magnitude >= _MIN_REPORTED_DIFFERENCE)
        .sort(magnitude, descending=True, maintain_order=True)
        .unique("variable", keep="first", maintain_order=True)
        .head(_MAX_REPORTED_VARIABLES)
    )
    phrases = []
    for variable, statistic, difference in largest["variable", "statistic", "standardized_difference"].rows():
        size = f"{abs(difference):.1f}" if statistic == "proportion" else f"{difference:+.1f}"
        name = format_feature_names(variable) + " missing" * (statistic == "missing")
        phrases.append(f"{name} {size if math.isfinite(difference) else 'throughout'}")
    return "; ".join(phrases) or "none"
