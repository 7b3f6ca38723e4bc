"""Speech sources, recordings, folds and their audits."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dagster as dg
import polars as pl

from asd_pd_assets.defs.checks import build_audit_checks
from asd_pd_assets.defs.context import NoData, PartitionContext, require_rows
from asd_pd_assets.defs.decorators import table_asset
from asd_pd_assets.defs.partitions import SPEECH_FOLD_COUNT, build_fold_partitions, build_partitions
from asd_pd_assets.defs.source_assets import select_source_keys, select_split_keys
from asd_pd_assets.incremental.computation import TableCheck
from asd_pd_assets.lake.layout import to_stored_path
from asd_pd_assets.lake.tables.core import DATA_AUDITS, SUBJECT_GROUPS
from asd_pd_assets.lake.tables.speech_data import (
    FOLD_NOTES,
    RECORDING_COPIES,
    RECORDING_FOLDS,
    RECORDINGS,
    SPEAKER_FOLDS,
    SPEAKERS,
    SPEECH_FILES,
    SPEECH_REJECTS,
)
from asd_pd_assets.speech.corpora.sources import combine_sources, list_audio_locations, read_source
from asd_pd_assets.speech.data.audits import AUDITS, audit_recordings
from asd_pd_assets.speech.data.copies import find_copies
from asd_pd_assets.speech.data.recordings import inspect_files, require_audio
from asd_pd_assets.speech.folds.assignment import assign_folds
from asd_pd_assets.speech.folds.leakage import describe_leaks, mark_copies
from asd_pd_assets.study.benchmarks import SPEECH
from asd_pd_assets.study.sections.speech import EarlyStage, SpeechSource
from asd_pd_assets.study.study import Study

_GROUP = "speech_data"
_INPUTS = {"speakers": "speech/speakers", "recordings": "speech/recordings"}
_NO_RECORDINGS = "There are no recordings."


def build_data_assets(study: Study, upstream: Sequence[str]) -> list[dg.AssetsDefinition]:
    speech, tasks = study.speech, build_partitions(study, SPEECH)

    @table_asset(
        SPEAKERS,
        SPEECH_FILES,
        key_prefix="speech",
        group_name=_GROUP,
        source_keys=select_source_keys(study, speech.sources),
        settings={"sources": speech.sources, "early": speech.early},
        # `speech_files` contains paths. The probe is that of `recordings`, so a run calls it once.
        get_external_state=partial(list_audio_locations, speech.sources),
        summarize=_count_speakers,
    )
    def speakers(
        context: PartitionContext, sources: Sequence[SpeechSource], early: EarlyStage
    ) -> tuple[pl.DataFrame, ...]:
        if not sources:
            raise NoData("The study has no speech source.")
        speakers, files = combine_sources([(source, read_source(source)) for source in sources], early)
        to_stored = partial(to_stored_path, lake_root=context.lake_root)
        return speakers, files.with_columns(
            pl.Series("path", [path and to_stored(path) for path in files["path"]])
        )

    @table_asset(
        RECORDINGS,
        SPEECH_REJECTS,
        key_prefix="speech",
        group_name=_GROUP,
        partitions_def=tasks,
        ins={"speakers": "speech/speakers", "files": "speech/speech_files"},
        settings={"max_seconds": speech.max_seconds},
        get_external_state=partial(list_audio_locations, speech.sources),
        summarize=lambda recordings: {
            "speakers": recordings["subject"].n_unique(),
            "minutes": float(recordings["seconds"].sum()) / 60,
        },
        estimated_seconds=5,
    )
    def recordings(
        context: PartitionContext, speakers: pl.DataFrame, files: pl.DataFrame, max_seconds: float
    ) -> tuple[pl.DataFrame, ...]:
        files = require_rows(
            files.filter(task=context.partition["task"]), "No source has recordings of this task."
        )
        require_audio(files, context.lake_root)
        usable, rejects = inspect_files(files, context.lake_root, max_seconds, context.run_tasks)
        return usable.join(speakers["subject", "corpus", "label"], "subject").sort("item"), rejects

    @table_asset(
        RECORDING_COPIES,
        key_prefix="speech",
        group_name=_GROUP,
        partitions_def=tasks,
        ins={"recordings": "speech/recordings"},
        estimated_seconds=2,
    )
    def recording_copies(context: PartitionContext, recordings: pl.DataFrame) -> pl.DataFrame:
        return find_copies(require_rows(recordings, _NO_RECORDINGS), context.run_tasks, context.resolve_path)

    @table_asset(
        SPEAKER_FOLDS,
        RECORDING_FOLDS,
        FOLD_NOTES,
        key_prefix="speech",
        group_name=_GROUP,
        partitions_def=build_fold_partitions(study, SPEECH, SPEECH_FOLD_COUNT),
        ins=_INPUTS | {"copies": "speech/recording_copies"},
        source_keys=select_split_keys(study),
        settings={"settings": speech.settings, "seed": speech.fold_seed, "splits": speech.splits},
        checks=[
            TableCheck(
                "no_leakage",
                "No speaker and no audio is on two sides of a split.",
                describe_leaks,
                blocking=True,
            )
        ],
        summarize=lambda folds: {
            "settings": folds["setting"].n_unique(),
            "speakers": folds["subject"].n_unique(),
        },
    )
    def speech_folds(
        context: PartitionContext,
        speakers: pl.DataFrame,
        recordings: pl.DataFrame,
        copies: pl.DataFrame,
        settings: Sequence[str],
        seed: int,
        splits: Path | None,
    ) -> tuple[pl.DataFrame, ...]:
        require_rows(recordings, _NO_RECORDINGS)
        task, fold = context.partition["task"], int(context.partition["fold"])
        folds = assign_folds(
            task, speakers, recordings, settings=settings, seed=seed, splits=splits, folds=[fold]
        )
        notes = [(str(note), note.public_text) for note in folds.notes]
        speaker_folds = mark_copies(folds.speakers, folds.recordings, copies)
        return speaker_folds, folds.recordings, pl.DataFrame(notes, ["note", "public_note"], orient="row")

    @table_asset(SUBJECT_GROUPS, key_prefix="speech", group_name=_GROUP, partitions_def=tasks, ins=_INPUTS)
    def subject_groups(
        context: PartitionContext, speakers: pl.DataFrame, recordings: pl.DataFrame
    ) -> pl.DataFrame:
        require_rows(recordings, _NO_RECORDINGS)
        recorded = speakers.filter(private=False).join(recordings, "subject", how="semi")
        attributes = recorded.select("subject", "corpus", "sex", pl.col("age").cast(pl.String))
        return attributes.unpivot(index="subject", variable_name="attribute").sort("subject", "attribute")

    @table_asset(
        DATA_AUDITS,
        key_prefix="speech",
        group_name=_GROUP,
        partitions_def=tasks,
        ins=_INPUTS,
        checks=build_audit_checks(AUDITS),
    )
    def task_audits(
        context: PartitionContext, speakers: pl.DataFrame, recordings: pl.DataFrame
    ) -> pl.DataFrame:
        require_rows(recordings, _NO_RECORDINGS)
        # Private speakers are never tested, so they cannot bias a result.
        public = recordings.join(speakers.filter(private=False), "subject", how="semi")
        return audit_recordings(speakers, public, f"In the {context.partition['task']} task")

    @table_asset(
        DATA_AUDITS,
        key_prefix="speech/sources",
        group_name=_GROUP,
        ins=_INPUTS,
        checks=build_audit_checks(AUDITS),
    )
    def source_audits(
        context: PartitionContext, speakers: pl.DataFrame, recordings: pl.DataFrame
    ) -> pl.DataFrame:
        ordered = require_rows(recordings, _NO_RECORDINGS).sort("source", "item")
        return pl.concat(
            audit_recordings(speakers, rows, f"In {source}").with_columns(source=pl.lit(source))
            for (source,), rows in ordered.group_by("source", maintain_order=True)
        )

    return [speakers, recordings, recording_copies, speech_folds, subject_groups, task_audits, source_audits]


def _count_speakers(speakers: pl.DataFrame) -> dict[str, float]:
    columns = {"patients": "label", "early patients": "early", "private speakers": "private"}
    return {name: float(speakers[column].sum()) for name, column in columns.items()}
