"""The text of a new study.toml: every setting as a comment, with its default."""

import textwrap
from collections.abc import Iterator
from typing import Any

import tomlkit

from asd_pd_assets.study.sections.base import Section
from asd_pd_assets.study.study import Study

_HEADER = """\
# The settings that affect this lake's results. Every value has a default, shown as a comment.
# Change one here, or with `asd-pd set KEY VALUE`. Add sources with `asd-pd add`.
# While there is no source, the lake runs a small simulated study.
"""


def render_template() -> str:
    return "\n".join([_HEADER, *_render_sections(Study(), "")])


def _render_sections(section: Section, prefix: str) -> Iterator[str]:
    fields = type(section).model_fields
    for name, value in section:
        if isinstance(value, Section):
            yield f"[{prefix}{name}]"
            yield from _render_comment(fields[name].description)
            yield ""
            yield from _render_settings(value)
            yield from _render_sections(value, f"{prefix}{name}.")


def _render_settings(section: Section) -> Iterator[str]:
    defaults = section.model_dump(mode="json", exclude_none=True)
    for name, field in type(section).model_fields.items():
        if name != "sources" and not isinstance(getattr(section, name), Section):
            yield from _render_comment(field.description)
            yield (
                f"# {name} = {to_inline_toml(defaults[name]).as_string()}"
                if name in defaults
                else f"# {name} is unset"
            )
            yield ""


def to_inline_toml(value: Any) -> tomlkit.items.Item:
    """Return `value` as a TOML item that takes one line."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: to_inline_toml(item) for key, item in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(to_inline_toml, value))
        return array
    item: tomlkit.items.Item = tomlkit.item(value)
    return item


def _render_comment(text: str | None) -> list[str]:
    return textwrap.wrap(text or "", 100, initial_indent="# ", subsequent_indent="# ")
