"""Starting, supervising and stopping the webserver, the daemon and their child processes."""

import asyncio
import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import uvicorn
from filelock import FileLock, Timeout
from starlette.responses import RedirectResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from asd_pd_assets.defs.instance import open_instance, sync_imports
from asd_pd_assets.defs.run_liveness import close_dead_runs
from asd_pd_assets.defs.urls import FIGURE_URL, LANDING_URL, REPORT_URL
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.layout import LAKE_VARIABLE, LakeLayout
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.server.authentication import TokenMiddleware
from asd_pd_assets.server.dagster_internals import Workspace
from asd_pd_assets.server.figures import render_figure_response
from asd_pd_assets.server.pages import render_report_page
from asd_pd_assets.server.sync_status import PlanCache
from asd_pd_assets.study.file import read_study

TOKEN_BYTES = 24
HEALTH_CHECK_INTERVAL_SECONDS = 5
CONNECTION_SHUTDOWN_TIMEOUT_SECONDS = 2
PROCESS_SHUTDOWN_TIMEOUT_SECONDS = 10


def serve_lake(lake: Lake, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Serve the UI and run the daemon until SIGINT or SIGTERM, which raise KeyboardInterrupt.

    Args:
        lake: An existing lake.
        listener: The listening socket.
        on_ready: Called with the token once the definitions are loaded. The token is in no file, command
            line or environment.

    Raises:
        InputError: If another process serves `lake`.
    """
    with ExitStack() as stack:
        instance = stack.enter_context(open_instance(lake))
        stack.enter_context(_lock_server(lake))
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.default_int_handler)
        os.environ |= {
            "DAGSTER_HOME": str(lake.dagster_home),
            "DAGSTER_DISABLE_TELEMETRY": "1",
            LAKE_VARIABLE: str(lake.root),
        }
        sync_imports(instance, lake, [source.name for source in read_study(lake.root).imports])
        close_dead_runs(instance, lake, include_starting=True)
        stack.callback(close_dead_runs, instance, lake, include_starting=True)
        # The code server has no authentication, so its socket must be in an owner-only directory.
        tempfile.tempdir = stack.enter_context(tempfile.TemporaryDirectory(prefix="asd-pd-"))
        stack.callback(_terminate_descendants)
        workspace = stack.enter_context(closing(Workspace(instance)))
        daemon = stack.enter_context(workspace.start_daemon())

        def check_health() -> None:
            daemon.check_daemon_threads()
            has_lost_code_server = workspace.has_lost_code_server()
            close_dead_runs(instance, lake, include_starting=has_lost_code_server)
            if has_lost_code_server:
                workspace.reload()

        token = secrets.token_hex(TOKEN_BYTES)
        app = workspace.create_app(PlanCache(lake, instance))
        app.routes[:0] = [
            Route("/", lambda request: RedirectResponse(LANDING_URL)),
            Route(REPORT_URL, lambda request: render_report_page(lake)),
            Route(FIGURE_URL, lambda request: render_figure_response(lake, request)),
        ]
        on_ready(token)
        asyncio.run(_serve_app(TokenMiddleware(app, token), listener, check_health))


async def _serve_app(app: ASGIApp, listener: socket.socket, check_health: Callable[[], None]) -> None:
    """Serve `app` until a signal arrives or `check_health` raises."""

    async def repeat_health_check() -> None:
        while True:
            await asyncio.sleep(HEALTH_CHECK_INTERVAL_SECONDS)
            await asyncio.to_thread(check_health)

    config = uvicorn.Config(
        app,
        lifespan="off",
        log_level="error",  # The access log would have the token.
        proxy_headers=False,
        timeout_graceful_shutdown=CONNECTION_SHUTDOWN_TIMEOUT_SECONDS,
    )
    await asyncio.gather(uvicorn.Server(config).serve([listener]), repeat_health_check())


@contextmanager
def _lock_server(lake: LakeLayout) -> Iterator[None]:
    try:
        lock = FileLock(lake.dagster_home / "server.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another `asd-pd ui` is serving {lake.root}. Use the address that it printed, or stop it first."
        ) from None
    with lock:
        yield


def _terminate_descendants() -> None:
    """Stop the code server, the runs and their workers. A code server would otherwise finish its runs."""
    processes = psutil.Process().children(recursive=True)
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)
        _, processes = psutil.wait_procs(processes, PROCESS_SHUTDOWN_TIMEOUT_SECONDS)
