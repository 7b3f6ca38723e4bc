"""Content hashes of values, files and directories."""

import dataclasses
import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType

import numpy as np
from pydantic import BaseModel

from asd_pd_assets.compute.memo import memoize
from asd_pd_assets.compute.task import CachedTaskResult

DIGEST_LENGTH = 32
# A file modified more recently than this can be modified again with no change of timestamp.
_TIMESTAMP_RESOLUTION_SECONDS = 2


def hash_value(value: object, *, read_paths: bool = True) -> str:
    """Return a digest of `value` that is the same in every process.

    The order of a sequence or mapping affects it. A `Path` is hashed by its content, or without `read_paths`
    by its location.

    Raises:
        TypeError: If `value` contains an object with no stable representation, such as a lambda.
    """
    hasher = hashlib.sha256()
    for item in _iter_chunks(value):
        chunk = os.fsencode(hash_path(item) if read_paths and isinstance(item, Path) else item)
        hasher.update(b"%d:" % len(chunk))
        hasher.update(chunk)
    return hasher.hexdigest()[:DIGEST_LENGTH]


def list_paths(value: object) -> list[Path]:
    """Return the paths whose content `hash_value(value)` covers."""
    return [item for item in _iter_chunks(value) if isinstance(item, Path)]


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def hash_path(path: Path) -> str:
    """Return a digest of a file's bytes or of a directory's file names and bytes, or "missing"."""
    if not path.is_file():
        return hash_value(list(_iter_file_digests(path, ""))) if path.is_dir() else "missing"
    stat = path.stat()
    if time.time() - stat.st_ctime < _TIMESTAMP_RESOLUTION_SECONDS:
        return _hash_file(path)
    # Every write updates ctime. Unlike mtime, a copying tool cannot restore it.
    key = f"{path} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return memoize(hash_bytes(os.fsencode(key)), lambda: _hash_file(path))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def _iter_file_digests(directory: Path, prefix: str) -> Iterator[str]:
    for path in sorted(directory.iterdir()):
        if path.is_dir():
            if not directory.resolve().is_relative_to(path.resolve()):  # Skip symlink cycles.
                yield from _iter_file_digests(path, f"{prefix}{path.name}/")
        elif os.access(path, os.R_OK):
            yield f"{prefix}{path.name} {hash_path(path)}"


def _iter_chunks(value: object) -> Iterator[bytes | Path]:
    match value:
        case None | bool() | int() | float() | str() | np.generic() | Enum() | range():
            yield repr(value).encode()
        case bytes():
            yield from (b"bytes", value)
        case Path():
            yield from (b"path", value)
        case CachedTaskResult():
            yield from (b"stored", value.key.encode())
        case np.ndarray() if value.dtype == object:
            yield from _iter_chunks(value.tolist())
        case np.ndarray():
            yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
        case BaseModel():
            yield from _iter_chunks(dict(value))
        case Mapping():
            yield b"mapping"
            yield from _iter_chunks(list(value.items()))
        case list() | tuple():
            yield b"sequence %d" % len(value)
            for item in value:
                yield from _iter_chunks(item)
        case set() | frozenset():
            yield from _iter_chunks(sorted(map(hash_value, value)))
        case type() | FunctionType() if "<" not in value.__qualname__:  # Not a lambda or a closure.
            yield f"{value.__module__}.{value.__qualname__}".encode()
        case partial():
            yield from _iter_chunks([value.func, value.args, value.keywords])
        case MethodType():
            yield from _iter_chunks([value.__func__, value.__self__])
        case _ if dataclasses.is_dataclass(value):
            yield type(value).__qualname__.encode()
            yield from _iter_chunks([getattr(value, field.name) for field in dataclasses.fields(value)])
        case _:
            raise TypeError(
                f"Only plain values can be hashed, but got a value of type {type(value).__name__}."
            )
