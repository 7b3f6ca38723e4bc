"""The reader for NeuroVoz in its distributed layout."""

import re
from pathlib import Path

import polars as pl

from asd_pd_assets.errors import InputError
from asd_pd_assets.speech.corpora.base import UNLISTED_SPEAKER_REASON, AudioFile, Corpus
from asd_pd_assets.speech.corpora.directories import find_table, iter_wav_files, list_subdirectories
from asd_pd_assets.speech.corpora.metadata import Metadata
from asd_pd_assets.speech.data.naming import NEUROVOZ, format_canonical_name
from asd_pd_assets.speech.data.rows import require_rows
from asd_pd_assets.study.sections.speech import SpeechSource

_FILE_STEM_PATTERN = re.compile(r"(HC|PD)_(.+)_(\d{4})")
_GROUPS = ("HC", "PD")  # Indexed by label.
_SENTENCES = (
    *("ABLANDADA", "ACAMPADA", "BARBAS", "BURRO", "CALLE", "CARMEN", "DIABLO", "GANGA", "MANGA", "PAN_VINO"),
    *("PATATA_BLANDA", "PERRO", "PETACA_BLANCA", "PIDIO", "SOMBRA", "TOMAS"),
)
_TASK_BY_ITEM = (
    {"PATAKA": "ddk"} | dict.fromkeys(("A1", "A2", "A3"), "vowel") | dict.fromkeys(_SENTENCES, "sentence")
)


def matches_directory(directory: Path) -> bool:
    audio_directory = list_subdirectories(directory).get("audios")
    return audio_directory is not None and any(
        _FILE_STEM_PATTERN.fullmatch(path.stem.upper()) for path in iter_wav_files(audio_directory)
    )


def read_corpus(source: SpeechSource) -> Corpus:
    # NeuroVoz documents that 0 codes female.
    coded_source = source.model_copy(update={"female": source.female or "0"})
    (controls, control_metadata), (patients, patient_metadata) = (
        _read_group_metadata(coded_source, label) for label in (0, 1)
    )
    if shared_ids := set(controls["speaker"]) & set(patients["speaker"]):
        raise InputError(
            f"{source.path}: a NeuroVoz id must be a patient or a control, but {min(shared_ids)} is both"
        )
    speakers = pl.concat([controls, patients])
    labels = dict(speakers.select("speaker", "label").iter_rows())
    files = []
    for path in iter_wav_files(list_subdirectories(source.path)["audios"]):
        match = _FILE_STEM_PATTERN.fullmatch(path.stem.upper())
        if match is None or match[2] not in _TASK_BY_ITEM:
            continue
        label, task, speaker = _GROUPS.index(match[1]), _TASK_BY_ITEM[match[2]], match[3]
        if labels.get(speaker, label) != label:
            raise InputError(
                f"{path}: the file name has {match[1]}, but the metadata has {speaker} in the other group"
            )
        item = f"{NEUROVOZ}/{format_canonical_name(label, task, speaker, match[2])}"
        files.append(
            AudioFile(
                task,
                item,
                f"{NEUROVOZ}/{speaker}",
                str(path),
                None if speaker in labels else UNLISTED_SPEAKER_REASON,
            )
        )
    return Corpus(
        speakers, files, patient_metadata.columns, control_metadata.notices + patient_metadata.notices
    )


def _read_group_metadata(source: SpeechSource, label: int) -> tuple[pl.DataFrame, Metadata]:
    directory, group = list_subdirectories(source.path).get("metadata"), _GROUPS[label].lower()
    path = directory and find_table(directory, f"data {group}")
    if not path:
        raise InputError(f"{source.path}: NeuroVoz needs metadata/metadata_{group}.csv, but it is missing")
    clinical_columns = ("stage", "years") if label else ()
    metadata = Metadata(path, source, required=("speaker", "sex", "age", *clinical_columns))
    number = metadata.table.parse_numbers(metadata.columns["speaker"])
    require_rows(
        metadata.table,
        (number >= 0) & (number % 1 == 0),
        "a NeuroVoz id must be a non-negative integer",
        number,
    )
    return metadata.build_speakers(
        NEUROVOZ, number.cast(pl.Int64).cast(pl.String).str.zfill(4), label
    ), metadata
