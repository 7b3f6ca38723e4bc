"""Adding a speech corpus, or a manifest of recordings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from asd_pd_assets.api.arguments import (
    CellValue,
    ColumnName,
    build_option_error,
    to_column_mapping,
    to_optional_text,
)
from asd_pd_assets.api.registration import AddResult, open_source_input, register_sources
from asd_pd_assets.lake.layout import to_stored_path
from asd_pd_assets.lake.store import Lake, LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.readers.frames import Frame, serialize_frame
from asd_pd_assets.speech.corpora.declarations import infer_declarations
from asd_pd_assets.speech.corpora.frames import resolve_audio_paths
from asd_pd_assets.speech.corpora.sources import detect_source
from asd_pd_assets.speech.data.naming import to_task_name
from asd_pd_assets.speech.data.registration import validate_registration
from asd_pd_assets.speech.folds.official import find_splits_root
from asd_pd_assets.study.file import read_study, read_study_without
from asd_pd_assets.study.names import choose_source_name
from asd_pd_assets.study.sections.speech import SpeechSource
from asd_pd_assets.study.shared_settings import SPLITS

_SOURCES_KEY = "speech.sources"


@add_python_hints()
def add_speech(
    lake: LakeLike,
    data: Frame | Path | str,
    *,
    name: str | None = None,
    private: bool = False,
    splits: Path | str | None = None,
    columns: Mapping[str, ColumnName] | None = None,
    task: str | None = None,
    tasks: Mapping[Any, str] | None = None,
    positive: CellValue | None = None,
    condition: str | None = None,
    female: CellValue | None = None,
    sheet: str | None = None,
) -> AddResult:
    """Validate a speech corpus or manifest and add it to the study, as `asd-pd add speech` does.

    Args:
        lake: The lake or its directory, which is created if necessary.
        data: The directory of PC-GITA, NeuroVoz or the UAMS set as downloaded; or a manifest with one row
            per recording, as a file or a pandas or polars frame. A frame's relative audio paths start at
            the working directory. Audio files are not copied.
        name: The source's name, which a frame requires. Default: from the corpus or the file. An existing
            source of this name is replaced.
        private: Whether these speakers are used for training only.
        splits: The official `benchmark_splits` directory. Without it, the folds are generated.
        columns: The table's name for each standard column that is not detected, as in `{"stage": "HY_off"}`.
        task: The task of every row, such as `vowel` or `reading`, in a manifest with no task column.
        tasks: The task that each value of the task column means, as in `{"aaa": "vowel"}`; `unused`
            omits its rows. Default: ddk, vowel or sentence if the value names one, else a task of its own.
        positive: The label that means patient, unless it is a usual one such as PD or 1, or the other
            label is HC, healthy or control.
        condition: The patients' condition, for the report. Default: from the corpus or the patients' label.
        female: The value that means female, where sex is coded.
        sheet: The sheet to read, in a workbook with several tables.

    Returns:
        The new source, and a summary of its speakers, recordings and folds.

    Raises:
        InputError: If the source or an option is invalid. Nothing is changed, and no lake is created.
    """
    lake = to_lake(lake)
    fields = {
        "private": private,
        "columns": to_column_mapping(columns),
        "task": task and to_task_name(str(task)),
        "tasks": {str(value): to_task_name(str(meaning)) for value, meaning in (tasks or {}).items()},
        "positive": to_optional_text(positive),
        "condition": condition,
        "female": to_optional_text(female),
        "sheet": sheet,
    }
    study = read_study(lake.root)
    previous_sources = () if study.simulated else study.speech.sources
    with open_source_input(data, name) as source_input:
        source, frame = _build_source(source_input.path, name, previous_sources, fields), source_input.frame
        if frame is not None:
            audio_paths = resolve_audio_paths(frame, source)
            # Validation reads the temporary copy, which is not where the stored paths start.
            source.path.write_bytes(serialize_frame(frame.with_columns(audio_paths)))
            frame = frame.with_columns(_to_stored_audio_paths(audio_paths, lake))
        source = infer_declarations(source)
        others = read_study_without(lake.root, _SOURCES_KEY, [source.name]).speech
        splits_root = find_splits_root(Path(splits).expanduser().resolve()) if splits else others.splits
        summary = validate_registration(source, others.model_copy(update={"splits": splits_root}))
    settings = {SPLITS: to_stored_path(splits_root, lake.root)} if splits_root else {}
    # A source that is added under another source's splits retains them when that source is removed.
    if splits or any(SPLITS in other.shared_settings for other in others.sources):
        source = source.model_copy(update={"shared_settings": settings})
    return register_sources(
        lake,
        _SOURCES_KEY,
        [source],
        settings=settings if splits else {},
        previous_sources=previous_sources,
        summary=summary,
        frame=frame,
    )


def _build_source(
    path: Path, name: str | None, previous_sources: Sequence[SpeechSource], fields: Mapping[str, Any]
) -> SpeechSource:
    # The paths in a linked manifest are relative to the link, so only its directory is resolved.
    kind, root = detect_source(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)
    try:
        return SpeechSource(
            name=name or _choose_source_name(kind, root, previous_sources), path=root, kind=kind, **fields
        )
    except ValidationError as error:
        raise build_option_error(error) from None


def _choose_source_name(kind: str, root: Path, previous_sources: Sequence[SpeechSource]) -> str:
    if existing_names := [source.name for source in previous_sources if source.path == root]:
        return existing_names[0]
    if kind != "manifest":
        return kind
    default_name = root.parent.name if root.stem.lower() == "manifest" else root.stem
    return choose_source_name(default_name, root, previous_sources)


def _to_stored_audio_paths(paths: pl.Series, lake: Lake) -> pl.Series:
    """Return the absolute `paths` relative to `lake.frames` where they are near it, so the study can move."""
    # Joining leaves an absolute path unchanged.
    stored = [path and Path("..", to_stored_path(path, lake.root)).as_posix() for path in paths]
    return pl.Series(paths.name, stored, pl.String)
