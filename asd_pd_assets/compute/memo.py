"""A memo of small JSON values, such as file digests, that persists between runs."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from asd_pd_assets.files import replace_file

_values: dict[str, Any] = {}
_used_keys: set[str] = set()


def memoize[Value](key: str, compute: Callable[[], Value]) -> Value:
    """Return `compute()`, which must be JSON-serializable. `key` must be a digest of all its inputs."""
    if key not in _values:
        _values[key] = compute()
    _used_keys.add(key)
    value: Value = _values[key]
    return value


@contextmanager
def use_memo_file(path: Path, *, update: bool = True, prune: bool = True) -> Iterator[None]:
    """Load the memo at `path`. With `update`, store on exit the values that were used.

    Without `prune`, the stored values that were not used are retained too.
    """
    stored: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError):  # A missing or corrupt memo is recomputed.
        stored = dict(json.loads(path.read_bytes()))
    _values.update(stored)
    _used_keys.clear()
    yield
    keys = _used_keys if prune else _used_keys.union(stored)
    if update and keys != stored.keys():
        replace_file(path, json.dumps({key: _values[key] for key in sorted(keys)}).encode())
