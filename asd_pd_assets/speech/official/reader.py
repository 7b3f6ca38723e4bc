"""The reader for the official prediction directory: `<setting>/<task>/run_<r>/fold_<f>/`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from asd_pd_assets.errors import InputError
from asd_pd_assets.readers import values
from asd_pd_assets.readers.table import read_table
from asd_pd_assets.speech.data.naming import (
    OTHER_TASK_PREFIX,
    SETTING_DIRECTORIES,
    get_base_name,
    get_corpus,
    parse_subject,
    parse_task_directory,
)
from asd_pd_assets.speech.data.rows import require_rows
from asd_pd_assets.speech.official.rows import parse_official_rows, parse_text_column, require_one_label
from asd_pd_assets.study.sections.base import Source

# The official format has no validation file. Our export adds one, which the official tools ignore.
RESULT_FILES = {"test": "Neurovoz_and_PC_GITA_detailed_results.tsv", "validation": "validation_scores.tsv"}
THRESHOLD_FILES = ("tuned_thresholds.json", "tuned_threshold.json")
SPEAKER_FILE = "speaker_gender.csv"
# The authors' repository has it here, and the results in results/<model>/experiments/<setting>/<task>.
REPOSITORY_SPEAKER_FILE = Path("evals", "metadata", SPEAKER_FILE)
FIRST_SEED = 42

_SETTING_BY_DIRECTORY = {directory.lower(): setting for setting, directory in SETTING_DIRECTORIES.items()}


def read_prediction_directory(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the `predictions` and `subject_groups` rows of a root, setting or task directory."""
    task_directories = _find_task_directories(path)
    fold_directories: dict[tuple[str, str, int, int], Path] = {}
    parts = []
    for task_directory in task_directories:
        setting_name = task_directory.parent.name
        setting = _SETTING_BY_DIRECTORY.get(setting_name.lower(), setting_name)
        task = parse_task_directory(task_directory.name)
        for run, run_directory in _list_numbered_directories(task_directory, "run"):
            for fold, fold_directory in _list_numbered_directories(run_directory, "fold"):
                threshold, declared_seed = _read_threshold(fold_directory)
                seed = FIRST_SEED + run - 1 if declared_seed is None else declared_seed
                other = fold_directories.setdefault((setting, task, fold, seed), fold_directory)
                if other != fold_directory:
                    raise InputError(
                        f"{fold_directory}: the task, setting, seed and fold must be unique, "
                        f"but {other} has the same ones"
                    )
                keys = {"task": task, "setting": setting, "fold": fold, "seed": seed}
                parts.append(
                    pl.DataFrame([keys]).join(_read_fold_directory(fold_directory, threshold), how="cross")
                )
    predictions = pl.concat(parts).sort("task", "setting", "fold", "seed", "split", "item")
    require_one_label(predictions, path)
    return predictions, _build_subject_groups(predictions, find_speaker_file(path))


def find_speaker_file(path: Path) -> Path | None:
    """Return the nearest SPEAKER_FILE from the first task directory up to the root, or None.

    Without one, return that of the authors' repository, if `path` is inside it.
    """
    task_directory = _find_task_directories(path)[0]
    candidates = (
        *(directory / SPEAKER_FILE for directory in (task_directory, *task_directory.parents[:2])),
        *(directory / REPOSITORY_SPEAKER_FILE for directory in task_directory.parents[:5]),
    )
    return next(filter(Path.is_file, candidates), None)


def find_speaker_files(sources: Sequence[Source]) -> list[Path | None]:
    """Return the speaker table of each source that is a directory. It may be above the directory."""
    return [_find_optional_speaker_file(source.path) for source in sources if source.path.is_dir()]


def _find_optional_speaker_file(path: Path) -> Path | None:
    try:
        return find_speaker_file(path)
    except InputError:  # The asset that reads the directory reports it.
        return None


def _find_task_directories(path: Path) -> list[Path]:
    directories = [path.resolve()]
    for _ in range(4):  # From a task directory up to the authors' results/<model>.
        if matches := list(filter(_has_fold_directories, directories)):
            return matches
        directories = [
            child
            for directory in directories
            for child in sorted(directory.glob("*/"))
            if not _is_ignored(child)
        ]
    raise InputError(
        f"{path}: a prediction directory must contain "
        f"<setting>/<task>/run_<r>/fold_<f>/{RESULT_FILES['test']}, "
        "but this one has no run_<r>/fold_<f> directories"
    )


def _is_ignored(directory: Path) -> bool:
    is_backup = "bak" in directory.name.lower() and not directory.name.startswith(OTHER_TASK_PREFIX)
    return is_backup or directory.name.startswith((".", "__MACOSX"))


def _has_fold_directories(directory: Path) -> bool:
    """Return whether `directory` has a run_<r>/fold_<f> directory. A setting's name starts with run_ too."""
    return any(
        re.fullmatch(r"run_\d+/fold_\d+", path.relative_to(directory).as_posix())
        for path in directory.glob("run_*/fold_*/")
    )


def _list_numbered_directories(directory: Path, prefix: str) -> list[tuple[int, Path]]:
    """Return the (number, path) of each `<prefix>_<number>` subdirectory, in numeric order."""
    numbered = [
        (int(match[1]), path)
        for path in directory.glob("*/")
        if (match := re.fullmatch(rf"{prefix}_(\d{{1,9}})", path.name))
    ]
    if not numbered:
        raise InputError(
            f"{directory}: this directory must contain {prefix}_1, {prefix}_2 and so on, but has none"
        )
    return sorted(numbered)


def _read_threshold(directory: Path) -> tuple[float | None, int | None]:
    """Return the threshold and seed in a fold directory's threshold file. Either is None if absent."""
    path = next((directory / name for name in THRESHOLD_FILES if (directory / name).is_file()), None)
    if path is None:
        return None, None
    try:
        content: Any = json.loads(path.read_bytes())
        nested = content.get("thresholds", {})
        nested_threshold = (
            next(iter(nested.values())) if len(nested) == 1 else nested.get("Neurovoz_and_PC_GITA")
        )
    except (ValueError, AttributeError) as error:
        raise InputError(
            f'{path}: a threshold file must be JSON such as {{"threshold": 0.5}}, but this is not'
        ) from error
    threshold, seed = content.get("threshold", nested_threshold), content.get("seed")
    if type(threshold) not in (int, float) or not 0 <= threshold <= 1:
        raise InputError(f"{path}: the threshold must be one number from 0 to 1, but it is {threshold!r}")
    return float(threshold), seed if type(seed) is int else None


def _read_fold_directory(directory: Path, threshold: float | None) -> pl.DataFrame:
    if not (directory / RESULT_FILES["test"]).is_file():
        raise InputError(
            f"{directory}: a fold directory must contain {RESULT_FILES['test']}, but this one does not"
        )
    return pl.concat(
        _read_results(directory / name, threshold).select(pl.lit(split).alias("split"), pl.all())
        for split, name in RESULT_FILES.items()
        if (directory / name).is_file()
    )


def _read_results(path: Path, threshold: float | None) -> pl.DataFrame:
    table = read_table(path)
    rows = parse_official_rows(table)
    score, true_label = table.parse_numbers("probability"), table.parse_numbers("true_label")
    require_rows(table, score.is_between(0, 1), "a probability must be from 0 to 1", score)
    require_rows(table, true_label == rows["label"], "true_label must agree with DIAGNOSIS", true_label)
    if column := table.find_column("predicted_label", "prediction"):
        predicted = table.parse_numbers(column)
        require_rows(table, (predicted == 0) | (predicted == 1), f"{column} must be 0 or 1", predicted)
        if threshold is not None:
            # Stored thresholds are rounded, so either decision is valid for a score at the threshold.
            is_consistent = ((predicted == 1) == (score >= threshold)) | ((score - threshold).abs() < 1e-7)
            require_rows(
                table,
                is_consistent,
                f"{column} must indicate whether the probability is at least {threshold}",
                predicted,
            )
    elif threshold is None:
        raise InputError(
            f"{path}: decisions need a predicted_label column or {THRESHOLD_FILES[0]}; both are missing"
        )
    else:
        predicted = score >= threshold
    item = pl.Series(
        [parse_item(identifier, file) for identifier, file in rows["identifier", "file"].iter_rows()]
    )
    require_rows(table, item.is_first_distinct(), "a recording must be listed once", item)
    return rows.select(
        "subject",
        item.alias("item"),
        "label",
        score=score.cast(pl.Float64),
        threshold=pl.lit(threshold, pl.Float64),
        predicted=predicted.cast(pl.Int64),
    )


def parse_item(identifier: str, file: str) -> str:
    """Return `<corpus>/<file name>` for a canonical file name, and otherwise `file` unchanged."""
    subject, name = parse_subject(identifier), get_base_name(file)
    is_canonical = "/" not in identifier and f"_{subject.partition('/')[2]}_" in name
    return f"{get_corpus(subject)}/{name}" if is_canonical else file


def _build_subject_groups(predictions: pl.DataFrame, speaker_file: Path | None) -> pl.DataFrame:
    subjects = predictions.select("task", "subject").unique()
    subjects = subjects.with_columns(
        corpus=pl.Series([get_corpus(subject) for subject in subjects["subject"]])
    )
    if speaker_file is not None:
        subjects = subjects.join(_read_speakers(speaker_file), "subject", how="left")
    groups = subjects.unpivot(index=["task", "subject"], variable_name="attribute")
    return groups.sort("task", "subject", "attribute")


def _read_speakers(path: Path) -> pl.DataFrame:
    table = read_table(path)
    identifier = parse_text_column(table, "ID")
    require_rows(table, identifier.is_not_null(), "every row must have an ID", identifier)
    speakers = pl.DataFrame({"subject": [parse_subject(text) for text in identifier]}, {"subject": pl.String})
    sex = values.parse_sex(
        table.get_series("Gender"),
        location=table.format_column_location("Gender"),
        row_numbers=table.row_numbers,
    )
    speakers = speakers.with_columns(sex=sex)
    if table.find_column("Age"):
        speakers = speakers.with_columns(age=table.parse_numbers("Age").cast(pl.String))
    is_consistent = (
        speakers["subject"].is_first_distinct()
        | ~speakers.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    )
    require_rows(table, is_consistent, "the rows of one speaker must agree", identifier)
    return speakers.unique()
