"""`asd-pd export`."""

from pathlib import Path
from typing import Annotated

import typer

from asd_pd_assets.cli.options import DEFAULT_LAKE, LakeOption
from asd_pd_assets.cli.output import print_stdout


def handle_export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The directory to write.")],
    model: Annotated[str, typer.Option(help="A speech model, or an imported prediction directory.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Write one speech model's results as the benchmark's official prediction directory."""
    from asd_pd_assets.api.export import export_predictions

    result = export_predictions(lake, directory, model=model, overwrite=overwrite)
    kind = "simulated test" if result.simulated else "test"
    print_stdout(f"Wrote {result.prediction_count:,} {kind} predictions of {model} to {directory}.")
