"""The base classes and field types of the sections of study.toml."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationInfo

from asd_pd_assets.lake.layout import normalize_path


def _resolve_from_lake(path: Path, info: ValidationInfo) -> Path:
    return normalize_path(info.context["lake"] / path.expanduser()) if info.context else path


# Relative paths start at the lake, so that a lake can move together with its sources.
LakePath = Annotated[Path, AfterValidator(_resolve_from_lake)]

# Model names become Dagster asset keys and directory names.
Identifier = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
SUBJECT_PATTERN_DESCRIPTION = (
    "A regular expression whose first group extracts the subject ID from the subject column."
)


class Section(BaseModel):
    """A table of study.toml. Each field's description becomes its comment in the file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Source(Section):
    """A file or directory that the study reads."""

    name: str = Field(min_length=1, description="The source's name in the tables.")
    path: LakePath = Field(description="The file or directory, absolute or relative to the lake.")
    shared_settings: dict[str, Any] = Field(
        default={}, exclude=True, description="The settings that adding this source made, by dotted key."
    )
