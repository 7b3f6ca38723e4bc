"""Options that several commands take."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from asd_pd_assets.errors import InputError
from asd_pd_assets.lake import layout


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


DEFAULT_LAKE = layout.DEFAULT_LAKE

LakeOption = Annotated[
    Path, typer.Option("--lake", envvar=layout.LAKE_VARIABLE, metavar="DIR", help="The lake's directory.")
]
FormatOption = Annotated[OutputFormat, typer.Option("--format", help="The output format.")]


def parse_pairs(
    option: str, texts: Iterable[str], syntax: str, *, key_optional: bool = False
) -> dict[str, str]:
    """Parse the KEY=VALUE `texts` of `option`. With `key_optional`, a bare VALUE has the empty key."""
    pairs: dict[str, str] = {}
    for text in texts:
        key, separator, value = map(str.strip, text.rpartition("=") if key_optional else text.partition("="))
        if not separator and not key_optional:
            raise InputError(f"{option} takes {syntax}, but got {text!r}.")
        if pairs.setdefault(key, value) != value:
            option_name = f"{option} {key}".strip()
            raise InputError(f"{option_name} takes one value, but got {pairs[key]!r} and {value!r}.")
    return pairs
