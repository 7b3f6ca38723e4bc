"""`asd-pd fetch`."""

from typing import Annotated

import typer

from asd_pd_assets.cli.options import DEFAULT_LAKE, LakeOption
from asd_pd_assets.cli.output import print_stderr, print_stdout


def handle_fetch(
    name: Annotated[str, typer.Argument(help="uci-autism or uams-voice.")], lake: LakeOption = DEFAULT_LAKE
) -> None:
    """Download an open data set from its publisher, verify it and add it to the study."""
    from asd_pd_assets.api.datasets import fetch_dataset

    result = fetch_dataset(
        lake, name, on_download=lambda directory: print_stderr(f"Downloading {name} to {directory}")
    )
    print_stdout(result.summary)
    for source_name in result.replaced:
        print_stdout(f"This replaces the study's earlier {source_name}.")
    print_stdout("Added to the study. Next: asd-pd run")
