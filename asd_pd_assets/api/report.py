"""Updating the HTML report, and exporting its figures and tables."""

import logging
from pathlib import Path

from asd_pd_assets.api.planning import plan_run
from asd_pd_assets.api.spreadsheets import format_csv
from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.managed_directory import ManagedDirectory
from asd_pd_assets.lake.store import Lake, LakeLike, to_lake
from asd_pd_assets.lake.tables.report import REPORT_FILE
from asd_pd_assets.python_hints import add_python_hints

log = logging.getLogger(__name__)

# Recomputing these trains and evaluates nothing.
_REPORTING_ASSETS = {"study", "history", "findings", "report"}


@add_python_hints()
def write_report(lake: LakeLike, *, export: Path | str | None = None, overwrite: bool = False) -> Path:
    """Bring the HTML report up to date without training, as `asd-pd report` does.

    If the results are out of date, the last run's report is retained and a warning is logged.

    Args:
        lake: The lake or its directory.
        export: A directory to write the report's figures and tables to.
        overwrite: Whether to replace files in `export` that the user created or edited.

    Returns:
        The report's file.

    Raises:
        InputError: If the lake has no complete results, or `export` has a conflicting file.
    """
    lake = to_lake(lake)
    lake.require_existing()
    export_directory = None if export is None else Path(export).expanduser()
    if export_directory and export_directory.exists() and not export_directory.is_dir():
        raise InputError(f"--export takes a directory, but {export_directory} is a file.")
    if not lake.has_rows("models"):
        raise InputError(f"{lake.root} has no results to report yet. `asd-pd run` computes them.")
    report_path = lake.root / REPORT_FILE
    if set(plan_run(lake)["asset"]) <= _REPORTING_ASSETS:
        refresh(lake.root)
    elif report_path.exists():
        log.warning(
            "The report shows the last run. `asd-pd run --dry-run` (in Python, plan_run) lists what is "
            "out of date."
        )
    else:
        raise InputError(f"The results in {lake.root} are not complete. `asd-pd run` finishes them.")
    if export_directory:
        _export_report(lake, export_directory, overwrite=overwrite)
    return report_path


def _export_report(lake: Lake, directory: Path, *, overwrite: bool) -> None:
    # These load matplotlib.
    from asd_pd_assets.report.contents import REPORT_TABLES
    from asd_pd_assets.report.export import export_files
    from asd_pd_assets.report.results import Results

    files = {
        Path(name): content if isinstance(content, bytes) else format_csv(content).encode()
        for name, content in export_files(Results(lake.read_finished_run(REPORT_TABLES)))
    }
    ManagedDirectory(directory, "report").write_files(
        files, overwrite=overwrite, advice="Choose another directory, or pass --overwrite."
    )
