"""End-to-end tests of `asd-pd ui` in a browser: its token, its runs, and the daemon."""

import http.server
import os
import re
import shutil
import signal
import stat
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect

from asd_pd_assets.defs.urls import LANDING_URL, REFRESH_URL
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import set_value
from asd_pd_assets_tests.factories.browser import open_page, start_ui, wait_until
from asd_pd_assets_tests.factories.lakes import (
    assert_same_results,
    create_records,
    create_small_lake,
    flip_child_labels,
)

pytestmark = pytest.mark.slow
LOCATION_URL = "/locations/asd_pd_assets.definitions"
OPEN_WEBSOCKET = """url => new Promise(resolve => {
    const socket = new WebSocket(url.replace("http", "ws") + "/graphql", "graphql-ws");
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
})"""
SENSOR_QUERY = """{ sensorOrError(sensorSelector: {
    repositoryLocationName: "asd_pd_assets.definitions",
    repositoryName: "__repository__",
    sensorName: "watch_sources"
}) { ... on Sensor { sensorState { id ticks(limit: 1) { status skipReason } } } } }"""
LOCATION_QUERY = """{ locationStatusesOrError {
    ... on WorkspaceLocationStatusEntries { entries { versionKey } }
} }"""
LOAD_IMAGE = """url => Object.assign(new Image(), {src: `${url}/favicon.png?${Math.random()}`}).decode()
    .then(() => true, () => false)"""


def wait_for_finished_run(server, run_id=None, tag=None):
    """Return the run `run_id`, or the latest that has `tag`, once it has finished."""

    def find_run():
        runs = [run for run in server.instance.get_runs() if run.run_id == run_id or tag in run.tags]
        return runs and runs[0].is_finished and runs[0]

    return wait_until(find_run)


def wait_for_live_run(server):
    (marker,) = wait_until(lambda: list(server.lake.glob("dagster/run_locks/*.started")))
    return marker.stem


def launch_refresh_all(page, config=None):
    """Launch the job from its Launchpad, and return the run's id."""
    page.goto(REFRESH_URL)
    expect(page.get_by_text("No errors")).to_be_visible()
    if config:
        page.locator(".CodeMirror").first.click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(config)
        page.wait_for_function("config => JSON.stringify(localStorage).includes(config)", arg=config)
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/*")
    return re.search(r"/runs/([\w-]+)", page.url)[1]


def launch_backfill(browser, server):
    """Materialize the whole graph. The page is closed, since its polling would take a core from the runs."""
    backfill_count = len(server.instance.get_backfills())
    with open_page(browser, server) as page:
        page.goto("/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Launch backfill").click()
        wait_until(lambda: len(server.instance.get_backfills()) > backfill_count)
    return server.instance.get_backfills()[0].backfill_id


def read_sensor_state(server):
    return server.query(SENSOR_QUERY)["sensorOrError"]["sensorState"]


def list_run_messages(server, run_id):
    return [event.user_message for event in server.instance.all_logs(run_id) if not event.is_dagster_event]


def test_token_is_required_for_pages_the_api_and_websockets(browser, ui):
    with open_page(browser, ui, log_in=False) as page:
        for path in ("/report", "/graphql?query={version}", "/server_info", "/favicon.png", "/logs/a/out"):
            assert page.request.get(path).status == 401
        assert page.request.post("/report_asset_materialization/report").status == 401
        page.goto("/report")
        page.get_by_label("Token").fill("0" * len(ui.token))
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("heading")).to_have_text("The token is not valid")
        # A JSON page has no content security policy, which would block the WebSocket by itself.
        page.goto(f"/server_info?token={ui.token}")
        assert page.evaluate(OPEN_WEBSOCKET, ui.url)
        assert page.evaluate("document.cookie") == ""
        page.context.clear_cookies()
        assert not page.evaluate(OPEN_WEBSOCKET, ui.url)
        page.goto("/report")
        page.get_by_label("Token").fill(ui.token)
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("link", name="Back to the Dagster UI")).to_be_visible()


def test_printed_addresses_open_the_ui_and_the_report(browser, ui):
    ui_address, report_address = re.findall(r"http://\S+", ui.output)
    with open_page(browser, ui, log_in=False) as page:
        hosts = set()
        page.on("request", lambda request: hosts.update(re.findall(r"^https?://[^/]+", request.url)))
        page.goto(ui_address)
        expect(page.get_by_role("link", name="Runs").first).to_be_visible()
        assert page.url.startswith(ui.url + LANDING_URL.partition("?")[0]) and ui.token not in page.url
        assert '"telemetryEnabled": false' in page.locator("#initialization-data").text_content()
        page.goto(report_address)
        assert page.url == f"{ui.url}/report"
        stored_report = (ui.lake / "report" / "report.html").read_text()
        assert page.locator("table").count() == stored_report.count("<table") > 0
        assert hosts == {ui.url}


def test_page_on_another_port_cannot_use_the_cookie(page, ui):
    page.goto("/server_info")
    assert page.evaluate(LOAD_IMAGE, ui.url)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")  # An error page, with that origin.
        other.shutdown()
    assert not page.evaluate(OPEN_WEBSOCKET, ui.url)
    assert not page.evaluate(LOAD_IMAGE, ui.url)


def test_launchpad_mistake_names_the_launchpad_field(page, ui):
    run_id = launch_refresh_all(page, "resources: {executor: {config: {models: [logistc]}}}")
    expect(page.get_by_text("`models` (in the Launchpad").first).to_be_visible()
    assert wait_for_finished_run(ui, run_id).is_failure
    (message,) = list_run_messages(ui, run_id)
    assert "logistc" in message and "logistic" in message and "--" not in message


def test_refresh_all_shows_progress_and_names_its_runs(page, ui):
    set_value(ui.lake, "evaluation.bootstrap_samples", 201)
    run_id = launch_refresh_all(page)
    expect(page.get_by_text(re.compile(r"\[\d+ of \d+ assets\] Computing")).first).to_be_visible()
    page.goto("about:blank")
    assert wait_for_finished_run(ui, run_id).is_success
    counts = [int(count) for count in re.findall(r"\[(\d+) of", " ".join(list_run_messages(ui, run_id)))]
    assert counts == sorted(counts) and counts[0] < counts[-1]
    page.goto("/runs")
    expect(page.get_by_text("refresh_report").first).to_be_visible()
    assert "ephemeral" not in page.locator("body").inner_text()


def test_inbox_file_is_imported_and_its_results_leave_with_it(page, ui):
    lake = Lake(ui.lake)
    (lake.inbox / "odd.csv").write_text("a,b\n1,2\n3,4\n")
    create_records(600).select("label", "sex", prediction="A1").write_csv(lake.inbox / "vendor.csv")
    assert wait_for_finished_run(ui, tag="asd_pd/added").is_success
    assert ui.instance.get_dynamic_partitions("asd_pd_imports") == ["vendor"]
    verdicts = lake.table("fairness_verdicts").filter(model="vendor", attribute="sex", primary=True)
    assert sorted(verdicts["metric"]) == ["sensitivity", "specificity"]
    page.goto("/report")
    assert "vendor" in page.content()
    wait_until(lambda: "odd.csv" in (read_sensor_state(ui)["ticks"][0]["skipReason"] or ""))
    page.goto(f"{LOCATION_URL}/sensors/watch_sources")
    page.get_by_role("button", name="0 runs requested").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("Give the file one `label` column")
    assert "--label" not in page.locator("body").inner_text()
    page.goto("about:blank")

    (lake.inbox / "odd.csv").unlink()
    (lake.inbox / "vendor.csv").unlink()
    assert wait_for_finished_run(ui, tag="asd_pd/removed").is_success
    assert wait_for_finished_run(ui, launch_refresh_all(page)).is_success
    assert not ui.instance.get_dynamic_partitions("asd_pd_imports") and not list(lake.inbox.iterdir())
    for table in ("predictions", "leaderboard", "fairness_verdicts"):
        assert "vendor" not in lake.table(table)["model"]
    assert page.goto("/report").ok


def test_weekly_schedule_fires_and_recomputes_an_edited_source(page, ui):
    # The daemon launches a missed tick only for a schedule that it had already seen.
    wait_until(lambda: "rebenchmark" in [state.name for state in ui.instance.all_instigator_state()])
    tick = (datetime.now(UTC) + timedelta(minutes=1)).replace(second=0, microsecond=0)
    adult_files = {
        path: path.stat().st_mtime_ns for path in ui.lake.glob("tables/predictions/**/part-adult*")
    }
    set_value(ui.lake, "schedule.cron", f"{tick.minute} {tick.hour} * * {tick:%w}")
    ui.query("mutation($id: String) { stopSensor(id: $id) { __typename } }", id=read_sensor_state(ui)["id"])
    wait_until(lambda: all(tick["status"] != "STARTED" for tick in read_sensor_state(ui)["ticks"]))
    flip_child_labels(ui.lake)
    ui.reload_definitions()
    run = wait_for_finished_run(ui, tag="dagster/schedule_name")
    assert run.is_success and datetime.fromisoformat(run.tags[".dagster/scheduled_execution_time"]) == tick
    assert any("Computing report" in message for message in list_run_messages(ui, run.run_id))
    history = Lake(ui.lake).table("history")
    latest = history.filter(run=history["run"].max())
    assert latest["changed"].unique().to_list() == ["source records.csv"]
    assert latest.drop_nulls("moved")["cohort"].unique().to_list() == ["child"]
    assert adult_files and all(path.stat().st_mtime_ns == mtime for path, mtime in adult_files.items())
    page.goto(f"{LOCATION_URL}/schedules/rebenchmark")
    expect(page.get_by_text(f"only on {tick:%A}").first).to_be_visible()
    expect(page.get_by_text(run.run_id[:8]).first).to_be_visible()


def test_server_has_no_unprotected_socket_and_ctrl_c_stops_every_process(browser, tiny_lake, tmp_path):
    lake = Lake(shutil.copytree(tiny_lake, tmp_path / "lake"))
    options = {"process_group": 0, "umask": 0}
    with lake.lock_for_writing(), start_ui(lake.root, **options) as server:
        (code_server,) = server.process.children()
        location_version = server.query(LOCATION_QUERY)
        code_server.kill()
        wait_until(lambda: server.query(LOCATION_QUERY) != location_version)  # It has been restarted.
        with open_page(browser, server) as page:
            run_id = launch_refresh_all(page)
        assert wait_for_live_run(server) == run_id  # It waits for the lake's lock.

        processes = server.list_processes()
        sockets = [socket for process in processes for socket in process.net_connections("all")]
        ports = [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]
        assert [f"http://{host}:{port}" for host, port in ports] == [server.url]
        paths = {Path(socket.laddr) for socket in sockets if socket.laddr and isinstance(socket.laddr, str)}
        assert paths and all(stat.S_IMODE(path.parent.stat().st_mode) == 0o700 for path in paths)
        assert server.token not in str([(process.cmdline(), process.environ()) for process in processes])

        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait() == 0
        assert not psutil.wait_procs(processes, timeout=60)[1]
        assert server.instance.get_run_by_id(run_id).is_finished
        assert not any(path.parent.exists() for path in paths)


def test_backfill_after_a_killed_one_matches_the_cli_results(browser, tiny_lake, tmp_path):
    lake = Lake(create_small_lake(tmp_path / "lake", models=["logistic"]))
    with start_ui(lake.root) as server:
        with open_page(browser, server) as page:
            assert page.goto("/report").status == 404
            assert "There is no report yet" in page.content()
            page.goto("/assets/screening/screening_folds?view=partitions&partition=child")
            page.get_by_role("button", name="Materialize").first.click()
            page.get_by_role("button", name="Confirm").click()  # The warning about missing upstream data.
            page.get_by_role("button", name="Launch 1 run").click()
            wait_until(server.instance.get_runs)
        assert wait_for_finished_run(server, tag="dagster/from_ui").is_success
        assert set(lake.table("screening_folds")["cohort"]) == {"child"}
        wait_until(lambda: not list(lake.root.glob("dagster/run_locks/*")))

        with lake.lock_for_writing():  # Keeps the backfill's first run from finishing.
            launch_backfill(browser, server)
            killed_run_id = wait_for_live_run(server)
            for process in server.list_processes():
                process.kill()
        assert server.instance.get_run_by_id(killed_run_id).status == dg.DagsterRunStatus.STARTED

    with start_ui(lake.root) as server:
        backfill_id = launch_backfill(browser, server)
        wait_until(lambda: server.instance.get_backfill(backfill_id).backfill_end_timestamp)
        assert server.instance.get_backfill(backfill_id).status.value == "COMPLETED_SUCCESS"
        assert [run.run_id for run in server.instance.get_runs() if not run.is_success] == [killed_run_id]
        key = dg.AssetKey(["screening", "leaderboard"])
        records = server.instance.fetch_materializations(key, limit=2).records
        assert len({record.asset_materialization.tags["dagster/data_version"] for record in records}) == 2
    query = "FROM leaderboard ORDER BY ALL"
    assert lake.run_query(query).equals(Lake(tiny_lake).run_query(query))
    assert_same_results(lake.root, tiny_lake)
