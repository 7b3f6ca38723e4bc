"""The report's first screen, its display names, and its printed form."""

import re

import numpy as np
import polars as pl
import pytest

from asd_pd_assets.report.contents import build_sections
from asd_pd_assets.report.findings import list_findings
from asd_pd_assets.report.names import format_feature_names
from asd_pd_assets.report.overview import list_overview_rows
from asd_pd_assets.report.page import render_page
from asd_pd_assets.report.results import Results
from asd_pd_assets_tests.factories.browser import launch_browser
from asd_pd_assets_tests.factories.predictions import (
    create_predictions,
    create_speech_predictions,
    simulate_calibrated_scores,
)
from asd_pd_assets_tests.factories.results import create_results

LABEL = np.arange(200) % 2
LONG_NAME = "AnEstimatorWhoseNameHasNoSeparatorAtAll"
PRINTED_WIDTH = 680  # A4 less the margins, in CSS pixels.


def simulate_predictions(separation, **columns):
    score = simulate_calibrated_scores(np.random.default_rng(0), LABEL, separation)
    return create_predictions(LABEL, score, **columns)


def create_audit(name, **columns):
    return {
        "benchmark": "screening",
        "audit": name,
        "flagged": True,
        "value": 0.8,
        "public_detail": ".",
    } | columns


def get_caveats(results):
    rows = list_overview_rows(results, list_findings(results))
    return {row.title: {caveat.phrase: caveat.evidence for caveat in row.caveats} for row in rows}


@pytest.fixture(scope="module")
def results():
    """Two cohorts under the paper's protocol, whose leaderboard is the widest, and a speech task."""
    controls = ["sum_score", "demographics", "recording_conditions", "always_positive", "silence"]
    screening_rows = [
        simulate_predictions(separation, cohort=cohort, model=model, protocol="paper")
        for cohort, control_separation in (("child", 3), ("adult", 0.5))
        for model, separation in ((LONG_NAME, 3), ("sum_score", control_separation))
    ]
    rng = np.random.default_rng(0)
    speech_rows = [
        create_speech_predictions(rng, recordings=1, seeds=1, model=model)
        for model in ("reca_pd", *controls[1:])
    ]
    adult = {"benchmark": "screening", "cohort": "adult", "protocol": "paper", "model": LONG_NAME}
    results = create_results(
        pl.concat([*screening_rows, *speech_rows]),
        controls=controls,
        data_audits=[
            create_audit("circular_label", source="adults.csv", cohort=None),
            create_audit("mixed_cutoffs", source="adults.csv", cohort=None, value=3.0),
            create_audit("mixed_cutoffs", source=None, cohort="child"),
            create_audit("suspected_leak", source=None, cohort="child"),
        ],
        screening_records=[
            {"source": source, "cohort": cohort, "subject": str(index), "label": index % 2, "age": 20.0}
            for source, cohort in (("children.csv", "child"), ("adults.csv", "adult"))
            for index in range(6)
        ],
        screening={"features": {"age_feature": "continuous"}},
        importance=[adult],
    )
    records = results["screening_records"].with_columns(age_feature="age")
    bounds = {f"{name}{suffix}": 0.5 for name in ("robustness", "hap") for suffix in ("", "_low", "_high")}
    leaderboard = results["leaderboard"].with_columns(**bounds)
    return Results({**results.tables, "screening_records": records, "leaderboard": leaderboard})


def test_caveats_apply_only_to_the_cohorts_that_they_concern(results):
    caveats = get_caveats(results)
    for phrase, expected in {
        "the label is a rule on the inputs": ["adult"],
        "the labels mix cut-offs": ["child", "adult"],
        "a feature may leak the label": ["child"],
        "not shown to beat the control sum_score": ["child"],
        "not shown to beat 4 controls": ["vowel (all_pd)"],
    }.items():
        assert [title for title in caveats if phrase in caveats[title]] == expected


def test_failed_explanations_are_stated_in_the_findings_and_their_sections(results):
    sentences = [item.sentence for item in list_findings(results) if item.topic == "missing_explanation"]
    assert [sentence.split(". ")[0] for sentence in sentences] == [
        f"Importance failed or did not run for {LONG_NAME} in child",
        f"Robustness failed or did not run for {LONG_NAME} in child and adult",
        "Attention failed or did not run for reca_pd in vowel (all_pd)",
    ]
    html = render_page(results)
    for section, sentence in zip(("importance", "robustness", "speech"), sentences, strict=True):
        assert sentence in html.split(f'<section id="{section}">')[1].split("</section>")[0]


def test_page_has_the_run_date_abbreviations_and_auc_in_roc_legends(results):
    html = render_page(results)
    assert "Run of <time>2026-03-04</time>" in html
    assert "HAP: Heuristic Aggregate Penalty" in html and "ECE: expected calibration error" in html
    blocks = {block.name: block for section in build_sections(results) for block in section.blocks}
    auc = results["leaderboard"].filter(cohort="adult", model=LONG_NAME)["auc"].item()
    assert blocks["roc screening adult"].lines[0].label.startswith(f"{LONG_NAME}: AUC {auc:.2f} (")
    for name in ("roc screening adult", "decision curve screening adult"):
        assert [band.label for band in blocks[name].polygons] == [f"95% interval, {LONG_NAME}"]


def test_single_cohort_has_the_procedure_estimates_and_display_names():
    keys = {"benchmark": "screening", "cohort": "all", "protocol": "strict", "model": "logistic"}
    score = simulate_calibrated_scores(np.random.default_rng(0), LABEL, 2)
    # The control ranks the subjects as the model does, with less confidence.
    control_rows = create_predictions(LABEL, 0.45 + score / 10, **keys | {"model": "sum_score"})
    detail = 'In the all cohort, "age_feature" alone gives the label.'
    results = create_results(
        pl.concat([create_predictions(LABEL, score, **keys), control_rows]),
        controls=["sum_score"],
        screening={
            "cohorts": {"all": {}},
            "features": {"age_feature": "continuous"},
            "sources": [{"name": "clinic", "path": "clinic.csv"}],
        },
        screening_records=[{"cohort": "all", "subject": str(index), "label": 0} for index in range(6)],
        recommendation=[
            keys | {"selection_sensitivity": 0.61, "tied_models": 3, "top_features": "age_feature"}
        ],
        data_audits=[create_audit("leaked_label", cohort="all", public_detail=detail)],
        importance_consensus=[
            {"benchmark": "screening", "cohort": "all", "protocol": "strict"}
            | {"kind": "shapley", "feature": "age_feature", "importance": 1.0}
        ],
    )
    (row,) = list_overview_rows(results, list_findings(results))
    assert (row.title, row.model, row.estimates["Sensitivity"]) == ("The study cohort", "logistic", 0.61)
    assert row.reason == "The simplest of 3 models near the lowest validation log loss."
    assert [(caveat.phrase, caveat.evidence) for caveat in row.caveats[:2]] == [
        ("a feature leaks the label", "audits that raised a flag screening"),
        ("not shown to beat the control sum_score", "comparisons screening all by auc"),
    ]
    html = re.sub(r"<style>.*?</style>|<summary>Settings.*?</details>", "", render_page(results), flags=re.S)
    text = re.sub(r"<[^>]*>", " ", html)
    assert "In the study cohort, &#34;age&#34; alone" in text
    assert not re.search(r"_feature|(For|for|in|the|:) all\b(?! models)| all:", text)


def test_feature_suffix_is_removed_from_reserved_names_only():
    assert (
        format_feature_names("Age_feature, best_feature, page_feature") == "Age, best_feature, page_feature"
    )


@pytest.mark.slow
def test_overview_links_resolve_and_tables_fit_the_printed_page(results):
    with launch_browser() as browser:
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 720})
        page.set_content(render_page(results))
        assert page.locator(".overview").evaluate("table => table.getBoundingClientRect().bottom") < 720
        targets = page.locator(".overview a").evaluate_all(
            """links => links.map(link => [
                link.innerText, link.hash,
                document.querySelectorAll(`${link.hash}:not(details:not([open]))`).length
            ])"""
        )
        assert len(targets) > 20 and {count for *_, count in targets} == {1}
        assert {text for text, anchor, _ in targets if anchor == "#findings"} == {"an explanation failed"}

        page.emulate_media(media="print")
        page.set_viewport_size({"width": PRINTED_WIDTH, "height": 1000})
        right_edges = page.locator("table").evaluate_all(
            """tables => tables.filter(table => table.checkVisibility())
                .map(table => [table.tHead.innerText, table.getBoundingClientRect().right])"""
        )
        assert any("Standing" in headers for headers, _ in right_edges)
        assert any("Threshold" in headers or "Slope" in headers for headers, _ in right_edges)  # Collapsed.
        assert [headers for headers, right in right_edges if right > PRINTED_WIDTH + 0.5] == []
