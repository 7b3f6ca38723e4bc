"""Removing a source from the study."""

from asd_pd_assets.api.managed_files import delete_unreferenced_managed_files
from asd_pd_assets.defs import removal
from asd_pd_assets.lake.store import LakeLike, to_lake
from asd_pd_assets.python_hints import add_python_hints
from asd_pd_assets.study.file import read_study


@add_python_hints()
def remove_source(lake: LakeLike, name: str) -> list[str]:
    """Remove a source and delete everything derived from it, as `asd-pd remove` does.

    The lake's copy of a frame is deleted. The user's own files and the `history` table are retained.

    Args:
        lake: The lake or its directory.
        name: The source's name in study.toml.

    Returns:
        The names of the remaining sources.

    Raises:
        InputError: If the study has no source `name`.
    """
    lake = to_lake(lake)
    removal.remove_source(lake.root, name)
    delete_unreferenced_managed_files(lake)
    study = read_study(lake.root)
    return [] if study.simulated else [source.name for group in study.sources.values() for source in group]
