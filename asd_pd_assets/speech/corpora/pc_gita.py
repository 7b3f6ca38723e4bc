"""The reader for PC-GITA in its distributed layout."""

import re
from collections import defaultdict
from pathlib import Path

import polars as pl

from asd_pd_assets.errors import InputError
from asd_pd_assets.speech.corpora.base import UNLISTED_SPEAKER_REASON, AudioFile, Corpus
from asd_pd_assets.speech.corpora.directories import (
    find_table,
    iter_wav_files,
    list_subdirectories,
    normalize_file_name,
)
from asd_pd_assets.speech.corpora.metadata import Metadata
from asd_pd_assets.speech.data.naming import PC_GITA, format_canonical_name
from asd_pd_assets.speech.data.rows import require_rows
from asd_pd_assets.study.sections.speech import SpeechSource

_ID_PATTERN = r"AVPEPUDEAC?\d{4}"
_CONTROL_ID_PREFIX = "AVPEPUDEAC"
_TASK_BY_DIRECTORY = {
    "vowels": "vowel",
    "ddk analysis": "ddk",
    "sentences": "sentence",
    "sentences2": "sentence",
}
_ITEMS_BY_TASK = {
    "vowel": {"a1", "a2", "a3"},
    "ddk": {"pataka"},
    "sentence": {
        "laura",
        "loslibros",
        "luisa",
        "micasa",
        "omar",
        "rosita",
        "viste",
        "juan",
        "triste",
        "preocupado",
    },
}


def matches_directory(directory: Path) -> bool:
    task_directories = [
        path for name, path in list_subdirectories(directory).items() if name in _TASK_BY_DIRECTORY
    ]
    return any(
        re.search(_ID_PATTERN, file.name.upper())
        for path in task_directories
        for file in iter_wav_files(path)
    )


def read_corpus(source: SpeechSource) -> Corpus:
    metadata_path = find_table(source.path, "metadata")
    if metadata_path is None:
        raise InputError(
            f"{source.path}: PC-GITA needs PCGITA_metadata.xlsx or its CSV export, but has neither"
        )
    metadata = Metadata(metadata_path, source, required=("speaker", "sex", "age", "stage", "years"))
    speaker_ids = metadata.parse_text("speaker").str.to_uppercase()
    require_rows(
        metadata.table,
        speaker_ids.str.contains(f"^{_ID_PATTERN}$"),
        "a PC-GITA id must have the form AVPEPUDEA0001",
        speaker_ids,
    )
    speakers = metadata.build_speakers(
        PC_GITA, speaker_ids, (~speaker_ids.str.starts_with(_CONTROL_ID_PREFIX)).cast(pl.Int64)
    )
    listed_speakers = set(speaker_ids)
    files = []
    for (task, speaker, item), paths in _find_recordings(source.path).items():
        canonical = format_canonical_name(not speaker.startswith(_CONTROL_ID_PREFIX), task, speaker, item)
        path = _select_original(paths) if speaker in listed_speakers else paths[0]
        reason = None if speaker in listed_speakers else UNLISTED_SPEAKER_REASON
        files.append(AudioFile(task, f"{PC_GITA}/{canonical}", f"{PC_GITA}/{speaker}", str(path), reason))
    return Corpus(speakers, files, metadata.columns, metadata.notices)


def _find_recordings(root: Path) -> dict[tuple[str, str, str], list[Path]]:
    """Return the candidate files of each (task, speaker, item) under `root`."""
    recordings = defaultdict(list)
    for name, directory in list_subdirectories(root).items():
        if (task := _TASK_BY_DIRECTORY.get(name)) is None:
            continue
        for path in iter_wav_files(directory):
            is_discarded = any(
                normalize_file_name(part).startswith(("las que", "los que"))
                for part in path.relative_to(root).parts
            )
            if not is_discarded and (match := re.search(f"({_ID_PATTERN})(.*)", path.stem.upper())):
                item = match[2].lower().strip("_- ").replace("precupado", "preocupado")
                if item in _ITEMS_BY_TASK[task]:
                    recordings[task, match[1], item].append(path)
    return recordings


def _select_original(paths: list[Path]) -> Path:
    """Return the non-normalised file among `paths`. Some copies of the corpus also have a normalised one."""
    originals = [
        path
        for path in paths
        if re.search("sin.normalizar|non.normali[sz]ed", "/".join(path.parts[-3:]).lower())
    ]
    first, *others = originals or paths
    if others:
        raise InputError(f"{first}: a speaker must have one file per item, but {others[0]} is the same item")
    return first
