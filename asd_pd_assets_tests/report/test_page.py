import re
import shutil
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import openpyxl
import polars as pl
import pytest

from asd_pd_assets.report.blocks import Axis
from asd_pd_assets.report.export import export_files
from asd_pd_assets.report.page import render_page
from asd_pd_assets_tests.factories.lakes import run_cli_process
from asd_pd_assets_tests.factories.predictions import (
    create_predictions,
    create_speech_predictions,
    create_subject_groups,
    simulate_calibrated_scores,
)
from asd_pd_assets_tests.factories.results import create_results

GROUP_SIZES = {"plain": 200, "<script>": 122, "=1+1": 74, r"$\x{ & 中": 60, "rare-group": 4}


@pytest.fixture(scope="module")
def results():
    group = np.repeat(list(GROUP_SIZES), list(GROUP_SIZES.values()))
    label, subjects = np.arange(len(group)) % 2, [f"person-{index}" for index in range(len(group))]
    score = simulate_calibrated_scores(np.random.default_rng(0), label)
    predictions = create_predictions(
        label, score, subject=subjects, benchmark="imported", cohort="vendor", model="vendor"
    )
    return create_results(predictions, create_subject_groups(subjects, sex=group))


def test_page_escapes_user_text_and_has_no_external_resources(results):
    html = render_page(results)
    assert "&lt;script&gt; vs plain" in html
    assert "<script" not in html
    assert not re.search(r"https?:|src=|url\(", html)


def test_page_omits_subject_ids_small_groups_and_exact_sizes(results):
    html = render_page(results)
    assert "person-" not in html
    assert "rare-group" not in html
    # An exact group size would allow a count to be derived from a rate.
    assert "about 120" in html
    assert not re.search(r">122<|>61<", html)


def test_simulated_page_labels_every_section():
    html = render_page(create_results(create_speech_predictions(np.random.default_rng(1)), simulated=True))
    assert all("simulated" in section.lower() for section in html.split("<section")[1:])
    assert 'id="speech"' in html


def test_page_renders_without_predictions():
    assert 'id="methods"' in render_page(create_results(create_predictions([0], [0.5]).clear()))


@pytest.mark.parametrize("values", [(0, 1), (1, 1), (0.913, 0.927), (-0.02, 0.61), (0, 50), ()])
def test_axis_spans_its_values(values):
    axis = Axis.from_values("x", values)
    assert all(-1e-9 <= axis.normalize_value(value) <= 1 + 1e-9 for value in (*values, *axis.ticks))
    assert 2 <= len(axis.ticks) <= 7


def test_exports_escape_user_text(results):
    files = dict(export_files(results))
    cells = [
        cell
        for sheet in openpyxl.load_workbook(BytesIO(files["tables.xlsx"]))
        for row in sheet
        for cell in row
    ]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    latex = files["tables/fairness-imported-vendor.tex"].decode()
    assert r"\textless{}script\textgreater{}" in latex
    assert r"\$\textbackslash{}x\{ \& 中" in latex
    forest_svg = ElementTree.fromstring(files["figures/forest-sensitivity-imported-vendor.svg"])
    assert {"<script> vs plain", r"$\x{ & 中 vs plain"} <= set(forest_svg.itertext())
    assert "rare-group" not in "".join(forest_svg.itertext())
    assert files["figures/roc-imported-vendor.pdf"].startswith(b"%PDF")
    assert files["tables/leaderboard-imported-vendor.csv"]["F1"].item() == round(
        results["leaderboard"]["f1"].item(), 3
    )


def test_report_command_rejects_lake_without_results(tmp_path):
    completed_process = run_cli_process("report", "--lake", tmp_path / "new", check=False)
    assert completed_process.returncode
    assert "asd-pd run" in completed_process.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_report_command_exports_files_and_page_opens_offline(lake_copy, tmp_path):
    playwright_api = pytest.importorskip("playwright.sync_api")
    chromium_path = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    columns = {
        "label": np.arange(200) % 2,
        "score": np.arange(200) % 7 / 7,
        "ethnicity": ["<script>", "=1+1"] * 100,
    }
    pl.DataFrame(columns).with_columns(pl.col("ethnicity").sort()).write_csv(tmp_path / "vendor.csv")
    options = ("--label", "label", "--score", "score", "--threshold", 0.5, "--group", "ethnicity")
    run_cli_process("add", "predictions", tmp_path / "vendor.csv", *options, "--lake", lake_copy)
    assert "shows the last run" in run_cli_process("report", "--lake", lake_copy).stderr
    run_cli_process("run", "--lake", lake_copy)
    path = lake_copy / "report" / "report.html"
    path.unlink()

    assert (
        run_cli_process("report", "--export", tmp_path / "paper", "--lake", lake_copy).stdout == f"{path}\n"
    )
    assert "'=1+1" in (tmp_path / "paper/tables/fairness-imported-vendor.csv").read_text()

    with playwright_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path)
        page, errors, requests = browser.new_page(offline=True), [], []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert (errors, len(requests)) == ([], 1)
        assert "<script>" in page.inner_text("#fairness")
        assert page.locator("section").count() == 17
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_exported_file_names_keep_letters_of_any_script():
    results = create_results(
        create_predictions(
            np.arange(20) % 2, None, predicted=1, cohort="東京/..", benchmark="imported", model="東京/.."
        )
    )
    names = (name for name, _ in export_files(results))
    assert "tables/leaderboard-imported-東京.csv" in names
