"""Sections and the findings can read only the tables that they declare."""

import numpy as np
import pytest

from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.report import contents, findings
from asd_pd_assets.report.blocks import Heading, Table
from asd_pd_assets.report.contents import REPORT_TABLES, SECTIONS, Section, build_sections
from asd_pd_assets.report.page import render_page
from asd_pd_assets.report.results import Results, UndeclaredTableError
from asd_pd_assets_tests.factories.predictions import create_predictions, simulate_calibrated_scores
from asd_pd_assets_tests.factories.results import create_results


@pytest.fixture(scope="module")
def results():
    label = np.arange(200) % 2
    audit = {
        "benchmark": "screening",
        "cohort": "adult",
        "audit": "copied_block",
        "flagged": True,
        "public_detail": "Rows are copied.",
    }
    predictions = create_predictions(label, simulate_calibrated_scores(np.random.default_rng(0), label))
    return create_results(predictions, data_audits=[audit])


def build_model_list(results):
    yield Table(name="model list", title="Models", rows=results["models"].select("model").to_dicts())


def build_leaderboard_titles(results):
    return [Heading(leaderboard.title) for leaderboard in results.main_leaderboards]


def test_report_tables_are_distinct_lake_tables():
    assert set(REPORT_TABLES) <= set(get_all_tables())
    assert len(set(REPORT_TABLES)) == len(REPORT_TABLES)


def test_added_section_is_rendered_and_linked(results, monkeypatch):
    monkeypatch.setattr(
        contents, "SECTIONS", (*SECTIONS, Section("Model list", ["models"], build_model_list))
    )
    html = render_page(results)
    assert '<a href="#model-list">Model list</a>' in html
    assert results["models"]["model"].item() in html.split('<section id="model-list">')[1]


def test_section_without_rows_is_omitted(results, monkeypatch):
    monkeypatch.setattr(contents, "SECTIONS", [Section("Model list", ["models"], build_model_list)])
    assert build_sections(Results({"models": results["models"].clear()})) == []


def test_section_cannot_read_undeclared_table(results, monkeypatch):
    monkeypatch.setattr(contents, "SECTIONS", [Section("Model list", ["metrics"], build_model_list)])
    with pytest.raises(UndeclaredTableError, match=r"Section\('Model list'\)\.tables .* but not 'models'"):
        build_sections(results)


def test_cached_property_does_not_conceal_undeclared_read(results, monkeypatch):
    assert results.main_leaderboards
    complete_section = Section("Complete", ["study", "leaderboard", "metrics"], build_leaderboard_titles)
    incomplete_section = Section("Incomplete", ["study", "leaderboard"], build_leaderboard_titles)
    monkeypatch.setattr(contents, "SECTIONS", [complete_section, incomplete_section])
    with pytest.raises(UndeclaredTableError, match=r"'Incomplete'.* but not 'metrics'"):
        build_sections(results)


def test_misspelt_table_in_declaration_raises(results, monkeypatch):
    monkeypatch.setattr(contents, "SECTIONS", [Section("Model list", ["models", "metrcs"], build_model_list)])
    with pytest.raises(LookupError, match=r"'Model list'.* not among the inputs: \['metrcs'\]"):
        build_sections(results)


def test_findings_cannot_read_undeclared_table(results, monkeypatch):
    monkeypatch.setattr(findings, "FINDINGS_TABLES", [name for name in REPORT_TABLES if name != "transfer"])
    with pytest.raises(UndeclaredTableError, match=r"FINDINGS_TABLES .* but not 'transfer'"):
        findings.compute_findings(results)


def test_unreliable_leaderboard_states_its_audit(results):
    tables = {**results.tables, "leaderboard": results["leaderboard"].with_columns(unreliable=True)}
    assert "Unreliable: Rows are copied." in render_page(Results(tables))
