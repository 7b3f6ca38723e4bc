"""A running `asd-pd ui`, and a browser that is logged in to it."""

import re
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import psutil
import pytest
import requests

from asd_pd_assets_tests.factories.lakes import COMMAND, find_free_port

TIMEOUT_SECONDS = 900
BROWSER_TIMEOUT_MILLISECONDS = 300_000


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was false for {TIMEOUT_SECONDS} s."
        time.sleep(0.5)
    return result


@dataclass
class UiServer:
    lake: Path
    process: psutil.Popen
    url: str
    token: str
    output: str  # What the command printed at start-up.
    instance: dg.DagsterInstance

    def query(self, graphql, **variables):
        response = requests.post(
            f"{self.url}/graphql",
            json={"query": graphql, "variables": variables},
            headers={"Authorization": f"Bearer {self.token}"},
        )
        assert response.ok, response.text
        return response.json()["data"]

    def reload_definitions(self):
        assert self.query("mutation { reloadWorkspace { __typename } }") == {
            "reloadWorkspace": {"__typename": "Workspace"}
        }

    def list_processes(self):
        return [self.process, *self.process.children(recursive=True)]


@contextmanager
def start_ui(lake, **popen_options):
    port = find_free_port()
    command = [*COMMAND, "ui", "--lake", lake, "--port", str(port)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            output = ""
            while "Ctrl-C" not in output:
                line = process.stdout.readline()
                assert line, f"`asd-pd ui` exited after printing {output!r}."
                output += line
            url, token = re.search(r"(http://\S+)/\?token=(\w+)", output).groups()
            with dg.DagsterInstance.from_config(str(lake / "dagster")) as instance:
                yield UiServer(lake, process, url, token, output, instance)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()  # It stops its descendants.


@contextmanager
def launch_browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the path")
    expect.set_options(timeout=BROWSER_TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        # Playwright's own routing would block the page's requests while a test sleeps.
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@contextmanager
def open_page(browser, server, *, log_in=True):
    """Open a blank page with its own cookies. Relative URLs refer to `server`."""
    with browser.new_context(base_url=server.url, viewport={"width": 1600, "height": 1000}) as context:
        context.set_default_timeout(BROWSER_TIMEOUT_MILLISECONDS)
        if log_in:
            assert context.request.get(f"/server_info?token={server.token}").ok
        yield context.new_page()
