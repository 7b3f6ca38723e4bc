"""Detection and reading of speech sources, and their combination into one set of speakers and files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from asd_pd_assets.errors import InputError
from asd_pd_assets.speech.corpora import manifest, neurovoz, pc_gita, uams
from asd_pd_assets.speech.corpora.base import AudioFile, Corpus
from asd_pd_assets.speech.corpora.directories import find_table, list_subdirectories
from asd_pd_assets.speech.corpora.metadata import merge_speakers
from asd_pd_assets.study.sections.speech import EarlyStage, SourceKind, SpeechSource


class CorpusReader(Protocol):
    """A module that reads one published corpus."""

    def matches_directory(self, directory: Path) -> bool: ...

    def read_corpus(self, source: SpeechSource) -> Corpus: ...


CORPUS_READERS: dict[SourceKind, CorpusReader] = {"pc_gita": pc_gita, "neurovoz": neurovoz, "uams": uams}


def detect_source(path: Path) -> tuple[SourceKind, Path]:
    """Return the kind and root of the source at `path`, searching up to two directory levels below it."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if path.is_file():
        return "manifest", path
    directories = [path]
    for _ in range(3):
        matches = [
            (kind, directory)
            for directory in directories
            for kind, reader in CORPUS_READERS.items()
            if reader.matches_directory(directory)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{path}: add one corpus at a time, but this contains {matches[0][1]} and {matches[1][1]}"
            )
        if matches:
            return matches[0]
        if directories == [path] and (table := find_table(path, "manifest")):
            return "manifest", table
        directories = [
            child for directory in directories for child in list_subdirectories(directory).values()
        ]
    raise InputError(
        f"{path}: this is not PC-GITA, NeuroVoz or the UAMS set as downloaded. For other recordings, "
        "give a manifest: a table with the columns path, speaker, label and task"
    )


def read_source(source: SpeechSource) -> Corpus:
    if not source.path.exists():
        raise InputError(
            f"{source.path}: speech source {source.name!r} does not exist; add it again with its new path"
        )
    if source.kind == "manifest":
        return manifest.read_corpus(source)
    if not (source.path.is_dir() and CORPUS_READERS[source.kind].matches_directory(source.path)):
        raise InputError(
            f"{source.path}: speech source {source.name!r} does not have the layout of {source.kind}"
        )
    return CORPUS_READERS[source.kind].read_corpus(source)


def list_audio_locations(sources: Sequence[SpeechSource]) -> list[tuple[str, Path]]:
    """Return each source and its audio, both as a lake stores the path and as a Path, hashed by content."""
    return [
        (source.to_stored_path(path), path)
        for source in sources
        for path in (source.path, *_list_source_audio(source))
    ]


def _list_source_audio(source: SpeechSource) -> list[Path]:
    if source.kind != "manifest":
        return []  # The audio is inside `source.path`.
    try:
        return [Path(file.path) for file in read_source(source).files]
    except InputError:
        return []  # The `speakers` asset reports the error, and the other benchmarks still run.


def combine_sources(
    corpora: Sequence[tuple[SpeechSource, Corpus]], early: EarlyStage
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the `speakers` and `speech_files` rows. Manifests that name one corpus may share speakers."""
    speakers = pl.concat(
        corpus.speakers.with_columns(source=pl.lit(source.name), private=source.private)
        for source, corpus in corpora
    )
    merged = merge_speakers(speakers, "the speech sources")
    is_early_stage = (pl.col("stage") <= early.max_stage) & (pl.col("years") <= early.max_years)
    files = pl.concat(_build_file_rows(source, corpus) for source, corpus in corpora).sort(
        "task", "item", "source", "reason"
    )
    duplicates = files.filter(pl.col("reason").is_null()).filter(pl.col("item").is_duplicated()).sort("item")
    if not duplicates.is_empty():
        first, second = duplicates.head(2).iter_rows(named=True)
        raise InputError(
            f"{first['path']}: a recording must be unique, but {first['item']} is both this file, "
            f"of source {first['source']!r}, and {second['path']}, of source {second['source']!r}"
        )
    return merged.with_columns(early=(is_early_stage & (pl.col("label") == 1)).fill_null(False)), files


def _build_file_rows(source: SpeechSource, corpus: Corpus) -> pl.DataFrame:
    files = pl.DataFrame(corpus.files, dict.fromkeys(AudioFile._fields, pl.String), orient="row")
    private_reason = pl.when(pl.col("task") == "sentence", source.private).then(
        pl.lit("private sources stay out of the sentence task")
    )
    return files.with_columns(source=pl.lit(source.name), reason=pl.coalesce("reason", private_reason))
