"""The study: every setting that affects results."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_validator
from pydantic_core import to_jsonable_python

from asd_pd_assets.study.sections.base import Section, Source
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets.study.sections.fairness import FairnessPlan
from asd_pd_assets.study.sections.imports import ImportSource
from asd_pd_assets.study.sections.operation import ScheduleSettings
from asd_pd_assets.study.sections.screening_protocol import ScreeningSettings
from asd_pd_assets.study.sections.speech import SpeechSettings
from asd_pd_assets.study.sections.speech_training import CHECKPOINT_KEYS, ENCODERS_KEY

SPLITS_NAME = "official splits"  # The name of `speech.splits` among the sources.


class Study(Section):
    screening: ScreeningSettings = Field(ScreeningSettings(), description="The screening benchmark.")
    speech: SpeechSettings = Field(SpeechSettings(), description="The speech benchmark.")
    evaluation: EvaluationSettings = Field(
        EvaluationSettings(), validate_default=True, description="Intervals and operating points."
    )
    fairness: FairnessPlan = Field(
        FairnessPlan(), description="The fairness plan. Finalize it before the first run."
    )
    schedule: ScheduleSettings = Field(ScheduleSettings(), description="Scheduled re-benchmarks.")
    imports: tuple[ImportSource, ...] = Field((), description="Predictions of external models.")

    @field_validator("evaluation")
    @classmethod
    def _resolve_ranking_metric(
        cls, settings: EvaluationSettings, info: ValidationInfo
    ) -> EvaluationSettings:
        is_paper = "screening" in info.data and info.data["screening"].protocol == "paper"
        if is_paper and "rank_screening_by" not in settings.model_fields_set:
            return settings.model_copy(update={"rank_screening_by": "f1"})
        return settings

    @property
    def simulated(self) -> bool:
        return False

    @property
    def sources(self) -> dict[str, tuple[Source, ...]]:
        """The sources of each benchmark."""
        return {"screening": self.screening.sources, "speech": self.speech.sources, "imported": self.imports}

    @property
    def source_paths(self) -> dict[str, Path]:
        """Each file or directory that the study reads, by the name that the `study` table gives it."""
        paths = {source.name: source.path for sources in self.sources.values() for source in sources}
        return paths | ({SPLITS_NAME: self.speech.splits} if self.speech.splits else {})

    def flatten_settings(self) -> dict[str, str]:
        """Return each setting that affects results, as JSON by dotted key, without any file's location."""
        settings = {key: value for key, value in iter_settings(self) if not key.startswith("schedule.")}
        settings |= {key: _drop_checkpoint_path(settings[key]) for key in CHECKPOINT_KEYS}
        settings[ENCODERS_KEY] = {
            name: _drop_checkpoint_path(value) for name, value in self.speech.encoders.items()
        }
        return {key: json.dumps(to_jsonable_python(_drop_paths(value))) for key, value in settings.items()}


class SimulatedStudy(Study):
    """The study that a lake without sources runs."""

    @property
    def simulated(self) -> bool:
        return True


def iter_settings(section: Section, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each setting in `section` and its subsections."""
    for name, value in section:
        yield from (
            iter_settings(value, f"{prefix}{name}.")
            if isinstance(value, Section)
            else [(prefix + name, value)]
        )


def _drop_checkpoint_path(name: str) -> str:
    """Return the base name of a checkpoint directory, or a hub name unchanged."""
    return Path(name).name if Path(name).is_absolute() else name


def _drop_paths(value: Any) -> Any:
    if isinstance(value, Section):
        return {name: _drop_paths(item) for name, item in value if name not in ("path", "shared_settings")}
    if isinstance(value, tuple):
        return list(map(_drop_paths, value))
    return value.name if isinstance(value, Path) else value
