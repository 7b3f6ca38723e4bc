"""`asd-pd set` and `asd-pd remove`."""

import tomllib
from typing import Annotated, Any

import typer

from asd_pd_assets.cli.options import DEFAULT_LAKE, LakeOption
from asd_pd_assets.cli.output import print_stdout
from asd_pd_assets.errors import InputError


def handle_set(
    key: Annotated[str, typer.Argument(help="A dotted key, such as screening.protocol.")],
    value: Annotated[
        str, typer.Argument(help="Text, or TOML such as 0.2 or [1, 2]. `default` unsets the key.")
    ],
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Change one setting in the lake's study.toml."""
    from asd_pd_assets.api.settings import set_setting

    errors = []
    for candidate in _parse_candidates(value):
        try:
            set_setting(lake, key, candidate)
        except InputError as error:
            errors.append(error)
        else:
            return print_stdout(f"{key} = {value}. `asd-pd run` recomputes what depends on it.")
    raise errors[0]


def handle_remove(
    name: Annotated[str, typer.Argument(help="The source's name in study.toml.")],
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Remove a source and delete everything derived from it. Its file and the history are retained."""
    from asd_pd_assets.api.removal import remove_source

    remove_source(lake, name)
    print_stdout(f"Removed {name} and the results that held its data. Next: asd-pd run")


def _parse_candidates(value: str) -> list[Any]:
    """Return the possible parses of `value`, likeliest first. The first that the setting accepts is used."""
    if value == "default":
        return [None]
    parts = [_parse_toml_value(part.strip()) for part in value.strip("[]").split(",")]
    return [_parse_toml_value(value), parts, value]


def _parse_toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
