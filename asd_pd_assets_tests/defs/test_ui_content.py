"""What the UI displays in a browser, for a study that the CLI ran. The last two tests change the study."""

import re
from urllib.parse import quote

import dagster as dg
import pytest
from playwright.sync_api import expect

from asd_pd_assets import add_predictions, plan_run, refresh, set_setting
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.factories.browser import wait_until
from asd_pd_assets_tests.factories.lakes import create_records, create_small_lake

pytestmark = pytest.mark.slow
SOURCE_NAME = "**a** | <b>c ![d](e).csv"


@pytest.fixture(scope="module")
def ui_lake(tmp_path_factory):
    lake = create_small_lake(tmp_path_factory.mktemp("content") / "lake", models=["logistic", "tabpfn"])
    study_file = lake / "study.toml"
    study_file.write_text(study_file.read_text().replace('name = "records.csv"', f'name = "{SOURCE_NAME}"'))
    set_setting(lake, "screening.parameters.tabpfn.checkpoint", str(lake / "absent.ckpt"))
    refresh(lake, workers=1)
    return lake


def query_assets(ui, fields):
    nodes = ui.query(f"{{ assetNodes {{ assetKey {{ path }} {fields} }} }}")["assetNodes"]
    return {"/".join(node["assetKey"]["path"]): node for node in nodes}


def list_unsynced_keys(ui):
    return {key for key, node in query_assets(ui, "staleStatus").items() if node["staleStatus"] == "STALE"}


def read_preview(page):
    """Return the header and the rows of the metadata entry `preview`."""
    rows = page.get_by_role("row").filter(has=page.get_by_text("preview", exact=True)).locator("table tr")
    rows.first.wait_for()
    return [row.locator("th, td").all_text_contents() for row in rows.all()]


def test_first_page_links_to_the_findings_and_the_recommendation(ui, page):
    page.goto("/")
    expect(page.get_by_role("link", name="Open the report")).to_have_attribute("href", "/report")
    page.get_by_role("link", name="Read the findings").click()
    page.wait_for_url("**/findings?view=events*")
    findings = Lake(ui.lake).table("findings")
    assert findings.height > 5 and findings["sentence"].str.len_chars().max() > 200
    assert read_preview(page)[1:] == list(map(list, findings.select("severity", "sentence").rows()))

    page.get_by_role("tab", name="Overview").click()
    page.get_by_role("listitem").filter(has_text="Recommendation").get_by_role("link", name="adult").click()
    page.wait_for_url("**/recommendation?*")
    expected = Lake(ui.lake).table("recommendation").filter(cohort="adult").row(0, named=True)
    assert read_preview(page)[:3] == [
        ["cohort", "adult"],
        ["model", f"{expected['model']} ({expected['variant']})"],
        ["reason", expected["reason"]],
    ]


def test_report_asset_links_to_the_report(page):
    page.goto("/assets/report?view=events")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="/report", exact=True).click()
    expect(popup.value.locator("body")).to_contain_text("logistic")


def test_leaderboard_preview_has_every_model_with_its_rank_first(ui, page):
    page.goto("/assets/screening/leaderboard?view=partitions&partition=child")
    header, *rows = read_preview(page)
    expected = Lake(ui.lake).table("leaderboard").filter(cohort="child")
    assert header[:3] == ["rank", "model", "log loss"]
    assert [(row[1].split()[0], row[2].split()[0]) for row in rows] == [
        (model, f"{log_loss:.3f}") for model, log_loss in expected.select("model", "log_loss").rows()
    ]


def test_verdicts_of_a_cli_run_have_the_recommended_model_and_a_figure(ui, page):
    page.goto("/assets/screening/fairness_verdicts?view=partitions&partition=child")
    header, *rows = read_preview(page)
    model, variant = Lake(ui.lake).table("recommendation").filter(cohort="child")["model", "variant"].row(0)
    assert header[:2] == ["model", "by sex"]
    assert f"{model} ({variant})" in [row[0] for row in rows]
    image = page.get_by_role("img", name="The figure of fairness_verdicts")
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 400
    assert page.request.get(re.sub(r"version=\w+", "version=0", image.get_attribute("src"))).status == 404


def test_source_file_is_upstream_of_the_leaderboard_and_its_name_stays_text(ui, page):
    page.goto("/asset-groups~" + quote('+key:"screening/leaderboard" and group:"sources"', safe=""))
    page.get_by_text("a_b_c_d_e_csv").filter(visible=True).last.click()
    description = page.locator(".dagster-markdown").filter(has_text="Read from")
    expect(description.locator("p")).to_have_text([SOURCE_NAME, f"Read from {ui.lake / 'records.csv'}"])
    assert ui.instance.get_latest_materialization_event(dg.AssetKey(["sources", "a_b_c_d_e_csv"]))
    page.goto("/assets/screening/screening_rows?view=events")
    assert any(SOURCE_NAME in cell for cell in read_preview(page)[1])


def test_unavailable_model_is_labelled_and_not_materialized(page):
    page.goto("/assets/screening/tabpfn/predictions")
    expect(page.get_by_text(re.compile(r"Unavailable: .*absent\.ckpt"))).to_be_visible()
    page.get_by_role("tab", name="Partitions").click()
    expect(page.get_by_text("Missing (2)")).to_be_visible()
    expect(page.get_by_text("Materialized (0)")).to_be_visible()


def test_unsynced_assets_are_those_of_the_dry_run(ui, page):
    assert not list_unsynced_keys(ui)
    set_setting(ui.lake, "screening.grids.logistic.C", [1.0, 0.1])
    set_setting(ui.lake, "screening.parameters.tabpfn.checkpoint", str(ui.lake / "other.ckpt"))
    ui.reload_definitions()
    nodes = StudyAssets(load_study(ui.lake)).graph.nodes
    expected = {key for name in plan_run(ui.lake)["asset"] for key in nodes[name].keys}
    assert {"screening/logistic/models", "screening/leaderboard", "report"} < expected
    assert "screening/majority/models" not in expected
    assert list_unsynced_keys(ui) == expected
    page.goto("/assets/screening/leaderboard?view=partitions&partition=child")
    expect(page.get_by_text("Unsynced (")).to_have_count(2)  # The asset and its partition.

    page.goto("/")
    page.get_by_role("link", name="Update the results").click()
    page.get_by_role("button", name="Launch run").click()
    page.wait_for_url("**/runs/*")
    run_id = re.search(r"/runs/([\w-]+)", page.url)[1]
    page.goto("about:blank")  # The run page's polling would take a core from the run.
    wait_until(lambda: ui.instance.get_run_by_id(run_id).is_finished)
    assert ui.instance.get_run_by_id(run_id).is_success
    assert not list_unsynced_keys(ui)
    assert not ui.instance.get_materialized_partitions(dg.AssetKey(["screening", "tabpfn", "models"]))


def test_benchmark_appears_once_it_has_a_source(ui, page):
    assert not [key for key in query_assets(ui, "") if key.startswith(("speech/", "imported/"))]
    create_records().select("label", "sex", prediction="A1").write_csv(ui.lake / "vendor.csv")
    add_predictions(ui.lake, ui.lake / "vendor.csv")
    page.goto("/asset-groups")
    expect(page.get_by_text("screening_results").first).to_be_visible()
    expect(page.get_by_text(re.compile("^(speech|imported)"))).to_have_count(0)
    page.get_by_role("button", name="Reload definitions").click()
    expect(page.get_by_text("imported", exact=True).first).to_be_visible()
    parents = query_assets(ui, "dependencyKeys { path }")["imported/predictions"]["dependencyKeys"]
    assert {"path": ["sources", "vendor"]} in parents
