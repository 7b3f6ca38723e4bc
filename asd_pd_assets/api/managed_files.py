"""The files that the API saves in a lake for `study.toml` to name: data frames and estimators."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from asd_pd_assets.errors import InputError
from asd_pd_assets.files import TEMPORARY_GLOB, create_directory, restrict_to_owner
from asd_pd_assets.lake.managed_directory import ManagedDirectory
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import create_lake, read_study


@contextmanager
def save_managed_files(lake: Lake, files: Mapping[Path, bytes]) -> Iterator[None]:
    """Save `files` for a block that edits the study, then delete the saved files that it does not name.

    Each file is named by a hash of its content, so it never overwrites one that the study still names.
    A block that raises therefore leaves the lake's files as they were. `files` are absolute paths.
    """
    if not files:
        yield
        delete_unreferenced_managed_files(lake)
        return
    create_lake(lake.root)
    # Without the lock, another process could delete a file before the study names it.
    with lake.lock_for_writing():
        try:
            for path, content in files.items():
                create_directory(path.parent, private=True)
                _get_managed_directory(path.parent).write_files(
                    {Path(path.name): content}, is_superseded=lambda _: False
                )
                restrict_to_owner(path)  # The directory may be the user's, and open to others.
            yield
        finally:
            delete_unreferenced_managed_files(lake)


def delete_unreferenced_managed_files(lake: Lake) -> None:
    """Delete the saved frames and estimators that the study does not name, unless they were edited."""
    # The lock waits for a run, which may be reading these files. Most edits have nothing to delete.
    if not _find_unreferenced_files(lake):
        return
    with lake.lock_for_writing():
        unreferenced = _find_unreferenced_files(lake)
        for root in {path.parent for path in unreferenced}:
            directory = _get_managed_directory(root)
            names = {Path(path.name) for path in unreferenced if path.parent == root}
            directory.write_files({}, is_superseded=names.__contains__)
            for path in root.glob(TEMPORARY_GLOB):  # Left by a killed process.
                path.unlink()
            if not directory.read_manifest():
                directory.delete_manifest()


def _find_unreferenced_files(lake: Lake) -> set[Path]:
    recorded = {
        root / name
        for root in (lake.frames, lake.estimators)
        for name in _get_managed_directory(root).read_manifest()
    }
    if recorded:
        with suppress(InputError):  # An invalid study cannot show that a file is unused.
            study = read_study(lake.root)
            referenced = {
                *(source.path for sources in study.sources.values() for source in sources),
                *(lake.root / value for value in study.screening.estimators.values()),
            }
            resolved = {path.resolve() for path in referenced}
            return {path for path in recorded if path.resolve() not in resolved}
    return set()


def _get_managed_directory(root: Path) -> ManagedDirectory:
    return ManagedDirectory(root, root.name)
