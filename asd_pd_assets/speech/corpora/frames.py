"""A manifest that was given as a data frame, and so has no directory for its relative audio paths."""

from pathlib import Path

import polars as pl

from asd_pd_assets.readers.frames import FIRST_ROW_NUMBER
from asd_pd_assets.speech.corpora.metadata import Metadata
from asd_pd_assets.study.sections.speech import SpeechSource


def resolve_audio_paths(frame: pl.DataFrame, source: SpeechSource) -> pl.Series:
    """Return the path column of `frame`, resolved from the working directory.

    Args:
        frame: The manifest, with text cells.
        source: A source whose file is a Parquet copy of `frame`.
    """
    metadata = Metadata(source.path, source, required=("path",))
    prefix = f"{source.path.parent}/"
    paths = [str(Path(path.removeprefix(prefix)).absolute()) for path in metadata.resolve_paths()]
    return (
        frame[metadata.columns["path"]].clone().scatter(metadata.table.row_numbers - FIRST_ROW_NUMBER, paths)
    )
