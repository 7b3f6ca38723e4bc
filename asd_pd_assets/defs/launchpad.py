"""The Launchpad's run options, and their names in error messages that are written for the command line."""

import re
from typing import Any

import dagster as dg
from pydantic import Field


class ExecutorResource(dg.ConfigurableResource[Any]):
    """Which models are trained, and where."""

    # The Launchpad shows only options whose default is not None.
    models: list[str] = Field(default=[], description="Train only these models. Empty: all of them.")
    cluster: str = Field(default="", description="A Dask scheduler's address. Empty: this machine.")
    workers: int = Field(default=0, ge=0, description="Local worker processes. 0: one per core.")
    device: str = Field(default="auto", description="auto, cpu, cuda, or indices as in cuda:0,2.")
    force: bool = Field(default=False, description="Recompute partitions that are up to date too.")


# A user's value is quoted or part of a path, so an option starts a word.
_OPTION_PATTERN = rf"(?<!\S)--({'|'.join(ExecutorResource.model_fields)})\b"


def to_launchpad_message(message: str) -> str:
    """Return `message` with the UI's equivalents of `asd-pd run` and its options."""
    message = re.sub(_OPTION_PATTERN, r"`\1` (in the Launchpad, under resources.executor.config)", message)
    return message.replace("`asd-pd run`", "The job `refresh_all`")
