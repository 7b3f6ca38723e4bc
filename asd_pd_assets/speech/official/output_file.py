"""A file of an export, before it is serialized."""

from pathlib import Path
from typing import NamedTuple

import polars as pl


class OutputFile(NamedTuple):
    path: Path  # Relative to the root directory.
    text: str = ""
    table: pl.DataFrame | None = None  # Written after `text`.
