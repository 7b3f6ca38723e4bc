"""What the `add_*` functions share: reading a path or a frame, and registering the validated sources."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from asd_pd_assets.api.managed_files import save_managed_files
from asd_pd_assets.compute.hashing import hash_bytes
from asd_pd_assets.errors import InputError
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.python_hints import format_python_hint
from asd_pd_assets.readers.frames import open_frame_as_file, serialize_frame, to_text_frame
from asd_pd_assets.study.file import add_sources
from asd_pd_assets.study.sections.base import Source


@dataclass(frozen=True)
class AddResult:
    """The sources that were added to a study.

    Attributes:
        sources: Each source's file or directory, by name. A frame's file is its copy in the lake.
        replaced: The same for the earlier sources that these replace.
        summary: What was read: counts, the column mapping, rejected rows and notices.
    """

    sources: dict[str, Path]
    replaced: dict[str, Path]
    summary: str

    def __repr__(self) -> str:
        actions = [f"{'Replaced' if name in self.replaced else 'Added'} {name!r}." for name in self.sources]
        return "\n".join(filter(None, [self.summary, format_python_hint(self.summary), *actions]))


@dataclass(frozen=True)
class SourceInput:
    """A source to validate. With a `frame`, `path` is a temporary copy of it."""

    path: Path
    frame: pl.DataFrame | None = None


@contextmanager
def open_source_input(data: object, name: str | None) -> Iterator[SourceInput]:
    """Yield `data`, a path or a frame, as something that the readers can open without a lake."""
    if isinstance(data, str | os.PathLike):
        yield SourceInput(Path(data).expanduser())
        return
    location = f"Frame {name!r}" if name else "The frame"
    frame = to_text_frame(data, location)
    if not name:
        raise InputError('A frame needs a name, which its source has in every table, as in name="clinic".')
    with open_frame_as_file(frame, location) as path:
        yield SourceInput(path, frame)


def register_sources(
    lake: Lake,
    key: str,
    sources: Sequence[Source],
    *,
    settings: Mapping[str, Any],
    previous_sources: Sequence[Source],
    summary: Sequence[str],
    frame: pl.DataFrame | None = None,
) -> AddResult:
    """Add validated sources to the study.

    Args:
        lake: The lake, which is created if necessary.
        key: The list of sources in study.toml, such as `screening.sources`.
        sources: The new sources.
        settings: The settings that they change, by dotted key.
        previous_sources: The sources under `key` before this call.
        summary: The lines of `AddResult.summary`.
        frame: The table to save in the lake as the file of the only source.
    """
    files, summary_text = {}, "\n".join(summary)
    if frame is not None:
        (source,), content = sources, serialize_frame(frame)
        # The source's name is the user's text, so it never becomes part of a path.
        path = lake.frames / f"{hash_bytes(content)}.parquet"
        files[path], sources = content, [source.model_copy(update={"path": path})]
        summary_text = summary_text.replace(str(source.path), str(path))
    with save_managed_files(lake, files):
        add_sources(lake.root, key, sources, settings)
    paths = {source.name: source.path for source in sources}
    replaced = {source.name: source.path for source in previous_sources if source.name in paths}
    return AddResult(paths, replaced, summary_text)
