"""Atomic writes: a crash or a full disk leaves the previous content intact.

New files and directories are no more accessible than their parent directory.
"""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

TEMPORARY_SUFFIX = ".unfinished"
TEMPORARY_GLOB = f".{'[0-9a-f]' * 32}{TEMPORARY_SUFFIX}"
OWNER_ONLY = stat.S_IRWXU


def create_directory(path: Path, *, private: bool = False) -> None:
    """Create `path` and its missing parents. With `private`, only the owner can enter a new `path`."""
    if not path.is_dir():
        create_directory(path.parent)
        path.mkdir(OWNER_ONLY if private else _get_mode(path.parent), exist_ok=True)


def delete_directory_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def restrict_to_owner(path: Path) -> None:
    """Remove the permissions of group and others from `path`, where the current user may change them."""
    if path.exists():
        with suppress(PermissionError):
            path.chmod(path.stat().st_mode & OWNER_ONLY)


def get_temporary_path(path: Path) -> Path:
    """Return an unused path beside `path`, to be renamed to `path` once it is complete."""
    return path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")


@contextmanager
def open_atomic(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block ends without an exception.

    An existing `path` keeps its permissions. With `private`, only the owner can read a new one.
    """
    create_directory(path.parent)
    exists = path.exists()
    mode = (_get_mode(path) if exists else OWNER_ONLY if private else _get_mode(path.parent)) & 0o666
    temporary_path = get_temporary_path(path)
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes, *, private: bool = False) -> None:
    with open_atomic(path, private=private) as file:
        file.write(content)


def _get_mode(path: Path) -> int:
    return path.stat().st_mode & 0o777 | OWNER_ONLY
