"""The reader for the UAMS sustained vowels: `HC_AH/`, `PD_AH/` and a demographics workbook."""

from pathlib import Path

from asd_pd_assets.errors import InputError
from asd_pd_assets.speech.corpora.base import UNLISTED_SPEAKER_REASON, AudioFile, Corpus
from asd_pd_assets.speech.corpora.directories import find_table, iter_wav_files, list_subdirectories
from asd_pd_assets.speech.corpora.metadata import Metadata
from asd_pd_assets.study.sections.speech import SpeechSource

CORPUS_NAME = "UAMS"
_CLASS_DIRECTORIES = ("hc ah", "pd ah")  # Indexed by label.


def matches_directory(directory: Path) -> bool:
    return all(name in list_subdirectories(directory) for name in _CLASS_DIRECTORIES)


def read_corpus(source: SpeechSource) -> Corpus:
    metadata_path = find_table(source.path, "demographics")
    if metadata_path is None:
        raise InputError(f"{source.path}: the UAMS set needs Demographics_age_sex.xlsx, but it is missing")
    metadata = Metadata(metadata_path, source, required=("speaker", "label", "sex", "age"))
    speakers = metadata.build_speakers(CORPUS_NAME, metadata.parse_text("speaker"), metadata.parse_labels())
    labels = dict(speakers.select("speaker", "label").iter_rows())
    files = []
    for label, name in enumerate(_CLASS_DIRECTORIES):
        for path in iter_wav_files(list_subdirectories(source.path)[name]):
            if labels.get(path.stem, label) != label:
                raise InputError(
                    f"{path}: a file's directory must match its label in {metadata_path.name}, "
                    f"but that label is {labels[path.stem]}"
                )
            reason = None if path.stem in labels else UNLISTED_SPEAKER_REASON
            files.append(
                AudioFile(
                    "vowel", f"{CORPUS_NAME}/{path.name}", f"{CORPUS_NAME}/{path.stem}", str(path), reason
                )
            )
    return Corpus(speakers, files, metadata.columns, metadata.notices)
