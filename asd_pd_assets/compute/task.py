"""A unit of cached computation, and its result on disk."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from asd_pd_assets.files import get_temporary_path, open_atomic, replace_file

Arrays = Mapping[str, NDArray[Any]]
# The name of a result's array that holds the bytes of a file which the lake may store, such as a model.
ARTIFACT = "artifact"


@dataclass(frozen=True)
class Task:
    """A call of a pure, module-level function.

    The cache key covers the function's code, its libraries and `arguments`.

    Attributes:
        function: Returns named arrays of numbers or strings, never of objects.
        arguments: Keyword arguments: plain values, arrays, dataclasses, study sections, paths (hashed by
            content) or the `CachedTaskResult` of another task.
        cost: The estimated seconds on one core, which determine the scheduling order.
        exclusive: Whether the task runs alone, with every core, when it runs on the CPU.
        labels: Identify the task in error messages, such as `{"cohort": "child"}`. Not in the cache key.
        uses_gpu: Whether the task gets a GPU of its own if the workers have one. See `gpus.get_device`.
    """

    function: Callable[..., Arrays]
    arguments: Mapping[str, Any]
    cost: float = 1.0
    exclusive: bool = False
    labels: Mapping[str, object] = field(default_factory=dict)
    uses_gpu: bool = False

    @property
    def description(self) -> str:
        """The function's name, with `labels` and the integer and path arguments, such as a seed or a file."""
        arguments = {name: value for name, value in self.arguments.items() if isinstance(value, int | Path)}
        details = ", ".join(f"{name}={value}" for name, value in {**self.labels, **arguments}.items())
        return f"{self.function.__name__} ({details})" if details else self.function.__name__


@dataclass(frozen=True)
class CachedTaskResult(Arrays):
    """A task's result in an .npz file. Each lookup reads one array, and none is retained in memory.

    The array `ARTIFACT` is in a file of its own, and the .npz file has its digest.
    """

    path: Path

    @property
    def key(self) -> str:
        return self.path.stem

    @property
    def artifact_path(self) -> Path:
        return self.path.with_suffix(".bin")

    def write_arrays(self, arrays: Arrays) -> None:
        if ARTIFACT in arrays:
            replace_file(self.artifact_path, arrays[ARTIFACT].tobytes())
            arrays = {**arrays, ARTIFACT: np.array(self._hash_artifact())}
        with open_atomic(self.path) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def is_valid(self) -> bool:
        """Return whether the result is stored and undamaged."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip() is not None:
                    return False
                has_artifact = f"{ARTIFACT}.npy" in archive.namelist()
            return not has_artifact or str(self._read_array(ARTIFACT)) == self._hash_artifact()
        except OSError, zipfile.BadZipFile, EOFError, NotImplementedError, ValueError:
            return False

    def link_artifact(self, stored_path: Path) -> None:
        """Replace the cached artifact with a hard link to `stored_path`, which has the same bytes."""
        temporary_path = get_temporary_path(self.path)
        with suppress(OSError):  # A file system without hard links retains both copies.
            temporary_path.hardlink_to(stored_path)
            temporary_path.replace(self.artifact_path)
        temporary_path.unlink(missing_ok=True)  # Renaming onto the same inode leaves both names.

    def _hash_artifact(self) -> str:
        with self.artifact_path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.fromfile(self.artifact_path, np.uint8) if name == ARTIFACT else self._read_array(name)

    def _read_array(self, name: str) -> NDArray[Any]:
        with np.load(self.path) as arrays:
            return np.asarray(arrays[name])

    def __iter__(self) -> Iterator[str]:
        with np.load(self.path) as arrays:
            return iter(arrays.files)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class TaskRunner(Protocol):
    """Runs `tasks` concurrently and returns their results in order. Re-raises a task's exception."""

    def __call__(self, tasks: Sequence[Task], /) -> list[CachedTaskResult]: ...


def convert_bytes_to_array(content: bytes) -> NDArray[np.uint8]:
    """Return `content` as an array for a task's result. `.tobytes()` is the inverse."""
    return np.frombuffer(content, np.uint8)
