"""The paths inside a lake, its format version, and the stored form of the paths that it refers to."""

import json
import logging
import os
from functools import cache
from pathlib import Path

from asd_pd_assets.errors import InputError
from asd_pd_assets.files import create_directory, replace_file, restrict_to_owner

log = logging.getLogger(__name__)

FORMAT_VERSION = 4
DEFAULT_LAKE = Path("data_lake")
LAKE_VARIABLE = "ASD_PD_LAKE"
# Every run writes to these.
RUN_DIRECTORIES = ("tables", "receipts", "models", "cache", "spare", "report")
_RESERVED_DIRECTORIES = (*RUN_DIRECTORIES, "simulated", "dagster")
_PRIVATE_ENTRIES = (*_RESERVED_DIRECTORIES, "inbox", "downloads", "study.toml", "warehouse.duckdb")
_METADATA_ENTRIES = ("lake.json", ".lock", ".study.lock", ".dagster.lock")


def to_stored_path(path: Path | str, lake_root: Path) -> str:
    """Return `path` as a lake stores it: relative inside the project directory, otherwise absolute.

    `lake_root / result` is the same file as `path`. A symbolic link inside the project directory is not
    followed, so that each copy of the project may link to its own data.

    Args:
        path: A file or directory, absolute or relative to the working directory. It need not exist.
        lake_root: The lake's directory without symbolic links, as in `LakeLayout.root`.
    """
    path = normalize_path(Path(path).absolute())
    project_directory = _get_project_directory(lake_root)
    if not path.is_relative_to(project_directory):
        # The project directory itself may have been named through a link.
        resolved = Path(os.path.realpath(path.parent), path.name)
        if not resolved.is_relative_to(project_directory):
            return str(path)
        path = resolved
    return Path(os.path.relpath(path, lake_root)).as_posix()


def normalize_path(path: Path) -> Path:
    """Return the absolute `path` without `..`. Symbolic links are followed only up to the last `..`."""
    if os.pardir not in path.parts:
        return path
    end = len(path.parts) - path.parts[::-1].index(os.pardir)
    return Path(os.path.realpath(Path(*path.parts[:end])), *path.parts[end:])


@cache
def _get_project_directory(lake_root: Path) -> Path:
    """Return the directory that is assumed to be copied together with the lake.

    That is its grandparent, unless that has unrelated projects: the home directory, or a top-level one
    such as `/mnt`. It is then the parent, unless that is the root of the file system.
    """
    parent, grandparent = lake_root.parent, lake_root.parent.parent
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (`Path.home` raises without one)
    if len(grandparent.parents) > 1 and not home.is_relative_to(grandparent):
        return grandparent
    return parent if parent.parents else lake_root


class LakeLayout:
    """The paths of a lake. Constructing it creates nothing.

    Args:
        root: The lake's directory.

    Raises:
        InputError: If `root` is a file, or a lake in a newer format than this release reads.
    """

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).expanduser().resolve()
        self.tables = self.root / "tables"
        self.manifests = self.root / "receipts"
        self.cache = self.root / "cache"
        self.memo_file = self.cache / "memo.json"
        self.task_usage_file = self.cache / "usage.json"
        self.up_to_date_file = self.cache / "up_to_date.json"
        self.study_file = self.root / "study.toml"
        self.warehouse = self.root / "warehouse.duckdb"
        self.simulated = self.root / "simulated"
        self.inbox = self.root / "inbox"
        # Data frames saved as sources, and configured estimators. Whoever first writes to one creates it
        # with `create_directory(private=True)`. Either may be the user's, so they are never cleaned up.
        self.frames = self.root / "frames"
        self.estimators = self.root / "estimators"
        self.dagster_home = self.root / "dagster"
        self.write_lock_file = self.root / ".lock"
        self.dagster_lock_file = self.root / ".dagster.lock"  # Held while the Dagster instance is created.
        # Exists from a run's first change to the tables until the report is up to date with them.
        self.incomplete_marker = self.manifests / ".incomplete"
        self._format_file = self.root / "lake.json"
        if self.root.is_file():
            raise InputError(f"A lake must be a directory, but {self.root} is a file.")
        if self.exists() and (lake_format := self.read_format()) > FORMAT_VERSION:
            raise InputError(
                f"{self.root} has lake format {lake_format}, and this release reads formats up to "
                f"{FORMAT_VERSION}. Upgrade asd-pd to open it. Nothing was changed."
            )

    def exists(self) -> bool:
        return self._format_file.exists()

    def is_writable(self) -> bool:
        return os.access(self.root, os.W_OK)

    def require_existing(self) -> None:
        if not self.exists():
            raise InputError(
                f"{self.root} is not a lake. Check the path, or start one with `asd-pd add` or `asd-pd run`."
            )

    def require_usable_root(self) -> None:
        """Raise InputError if `root` is not a lake and already has a directory that a lake needs."""
        conflicts = [name for name in _RESERVED_DIRECTORIES if (self.root / name).exists()]
        if conflicts and not self.exists():
            raise InputError(
                f"{self.root} is not a lake, and already contains {conflicts[0]!r}, which a lake needs. "
                "Choose another directory."
            )

    def create(self) -> None:
        if self.exists():
            return
        self.require_usable_root()
        create_directory(self.inbox)
        self.restrict_permissions()
        self.write_format(FORMAT_VERSION)
        log.warning("Created a new lake at %s.", self.root)

    def create_run_directories(self) -> None:
        for name in RUN_DIRECTORIES:
            create_directory(self.root / name, private=True)

    def restrict_permissions(self) -> None:
        """Make the lake's entries owner-only, and `root` too unless it contains other files."""
        names = {path.name for path in self.root.iterdir()}
        for name in names.intersection(_PRIVATE_ENTRIES):
            restrict_to_owner(self.root / name)
        if names <= {*_PRIVATE_ENTRIES, *_METADATA_ENTRIES}:
            restrict_to_owner(self.root)

    def list_table_files(self, table: str) -> list[Path]:
        """Return the partition files of `table`. A file without a manifest is ignored."""
        return [path for path, _ in self._list_partition_files(table)]

    def _list_partition_files(self, table: str) -> list[tuple[Path, str]]:
        """Return each partition file of `table` that has a manifest, with the key of its asset."""
        directory = self.tables / table
        depth = len(directory.parts)  # Slicing is several times faster than `Path.relative_to`.
        paths = sorted(directory.rglob("part-*.parquet"))
        files = [(path, "/".join([*path.parts[depth:-1], table])) for path in paths]
        return [(path, key) for path, key in files if (self.manifests / f"{key}/{path.stem}.json").exists()]

    def read_format(self) -> int:
        try:
            return int(json.loads(self._format_file.read_bytes())["format"])
        except ValueError, KeyError, TypeError:
            raise InputError(
                f'{self._format_file} is damaged. It must be JSON such as {{"format": {FORMAT_VERSION}}}.'
            ) from None

    def write_format(self, lake_format: int) -> None:
        replace_file(self._format_file, json.dumps({"format": lake_format}).encode())
