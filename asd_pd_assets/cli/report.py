"""`asd-pd report`."""

from pathlib import Path
from typing import Annotated

import typer

from asd_pd_assets.cli.options import DEFAULT_LAKE, LakeOption
from asd_pd_assets.cli.output import print_stderr, print_stdout


def handle_report(
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write its figures and tables to this directory.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let --export replace files that you edited or created.")
    ] = False,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Bring the HTML report up to date and print its path. Trains nothing."""
    from asd_pd_assets.api.report import write_report

    path = write_report(lake, export=export, overwrite=overwrite)
    if export:
        print_stderr(f"Wrote figures and tables to {export}")
    print_stdout(str(path))
