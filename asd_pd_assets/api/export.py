"""Exporting a speech model's results as the benchmark's official prediction directory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from asd_pd_assets.api.spreadsheets import format_csv
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.managed_directory import ManagedDirectory
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.readers.columns import format_values
from asd_pd_assets.speech.official.reader import RESULT_FILES, THRESHOLD_FILES
from asd_pd_assets.speech.official.writer import OutputFile, build_prediction_directory


@dataclass(frozen=True)
class ExportResult:
    """A prediction directory that was written.

    Attributes:
        directory: Its root.
        prediction_count: The number of test predictions in it.
        simulated: Whether they come from the simulated study.
    """

    directory: Path
    prediction_count: int
    simulated: bool


@add_python_hints()
def export_predictions(
    lake: LakeLike, directory: Path | str, *, model: str, overwrite: bool = False
) -> ExportResult:
    """Write a speech model's results as the official prediction directory, as `asd-pd export` does.

    Args:
        lake: The lake or its directory.
        directory: The directory to write.
        model: A speech model, or an imported prediction directory.
        overwrite: Whether to replace an earlier export.

    Returns:
        The directory, and the number of test predictions in it.

    Raises:
        InputError: If the last run is unfinished or has no speech predictions of `model`, or if `directory`
            has conflicting files.
    """
    lake, directory = to_lake(lake), Path(directory).expanduser()
    tables = lake.read_finished_run(("predictions", "speech_summary", "subject_groups"))
    speech_rows = tables["predictions"].drop_nulls("task")
    # An import may have the name of one of the lake's own models, which then takes precedence.
    model_rows = speech_rows.filter(model=model).filter(pl.col("benchmark") == pl.col("benchmark").max())
    if model_rows.is_empty():
        available = format_values(speech_rows["model"].unique().sort()) or "none; `asd-pd run` computes them"
        raise InputError(f"{lake.root} has no speech predictions of {model!r}. Available: {available}.")
    benchmark, cohort = model_rows["benchmark", "cohort"].row(0)
    in_scope = (pl.col("benchmark") == benchmark) & pl.col("cohort").eq_missing(cohort)
    files = build_prediction_directory(
        model_rows,
        tables["subject_groups"].filter(in_scope),
        tables["speech_summary"].filter(in_scope, model=model),
        lake.read_stored_setting("evaluation.seed"),
    )
    _write_files(directory, {file.path: _serialize_file(file) for file in files}, overwrite=overwrite)
    return ExportResult(directory, model_rows.filter(split="test").height, model_rows["simulated"].any())


def _serialize_file(file: OutputFile) -> bytes:
    separator = "," if file.path.suffix == ".csv" else "\t"
    return (file.text + ("" if file.table is None else format_csv(file.table, separator=separator))).encode()


def _write_files(directory: Path, files: Mapping[Path, bytes], *, overwrite: bool) -> None:
    """Write `files`, and delete what an earlier export wrote for the same tasks."""
    if not overwrite and (existing := [path for path in files if (directory / path).exists()]):
        raise InputError(
            f"{directory / min(existing)} already exists. Choose another directory, or pass --overwrite."
        )
    managed_directory = ManagedDirectory(directory, "export")
    task_directories = {path.parent for path in files if path.match("average_*")}
    result_files = {
        path.relative_to(directory)
        for task_directory in task_directories
        for name in (*RESULT_FILES.values(), *THRESHOLD_FILES)
        for path in (directory / task_directory).glob(f"run_*/fold_*/{name}")
    }
    if unowned := result_files - files.keys() - managed_directory.find_owned_files():
        raise InputError(
            f"{directory / min(unowned)} is not from an earlier export, and would be averaged with this one. "
            "Move it elsewhere, or choose another directory."
        )
    managed_directory.write_files(
        files, overwrite=overwrite, is_superseded=lambda path: not task_directories.isdisjoint(path.parents)
    )
