"""`asd-pd ui`."""

import socket
from contextlib import suppress
from typing import Annotated

import typer

from asd_pd_assets.cli.options import DEFAULT_LAKE, LakeOption
from asd_pd_assets.cli.output import print_stdout
from asd_pd_assets.errors import InputError

LOOPBACK_HOST = "127.0.0.1"


def handle_ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on this machine.")] = 3000,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Serve the Dagster UI and the report behind a token, and run the schedule and the sensor."""
    from asd_pd_assets.defs.asset_graph import StudyAssets
    from asd_pd_assets.defs.urls import REPORT_URL
    from asd_pd_assets.lake.store import Lake
    from asd_pd_assets.server.authentication import TOKEN_PARAMETER
    from asd_pd_assets.server.process import serve_lake
    from asd_pd_assets.study.file import create_lake, load_study

    def print_addresses(token: str) -> None:
        origin, query = f"http://{LOOPBACK_HOST}:{port}", f"?{TOKEN_PARAMETER}={token}"
        print_stdout(f"UI:     {origin}/{query}\nReport: {origin}{REPORT_URL}{query}")
        print_stdout("The token gives access to your data and can launch runs. Ctrl-C stops the server.")

    try:
        listener = socket.create_server((LOOPBACK_HOST, port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({error.strerror}). Choose another with --port."
        ) from None
    with listener, suppress(KeyboardInterrupt):
        store = Lake(lake)
        if "[" in str(store.root):
            raise InputError(
                f"Dagster's UI cannot read its settings under a path with `[`, as in {store.root}."
            )
        StudyAssets(load_study(store.root))  # Reports an invalid study here, not in the browser.
        create_lake(store.root)
        print_stdout(f"Starting the UI of {store.root}.")
        serve_lake(store, listener, print_addresses)
