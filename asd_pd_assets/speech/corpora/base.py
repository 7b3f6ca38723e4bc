"""The result types of every corpus reader."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl


class AudioFile(NamedTuple):
    task: str
    item: str
    subject: str
    path: str
    reason: str | None = None  # The reject reason, if the file is excluded without being opened.


@dataclass(frozen=True)
class Corpus:
    speakers: pl.DataFrame  # subject, corpus, speaker, label, sex, age, stage, years
    files: list[AudioFile]
    columns: dict[str, str]  # Canonical name to source column.
    notices: list[str] = field(default_factory=list)


UNLISTED_SPEAKER_REASON = "the speaker is not in the corpus's metadata"
